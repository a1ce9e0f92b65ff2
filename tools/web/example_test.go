package web_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"

	"github.com/nanoagent/nanoagent"
	"github.com/nanoagent/nanoagent/tools/web"
)

func Example() {
	tools := nanoagent.NewRegistry(
		web.Fetch(web.FetchOptions{}),
		web.Search(web.Brave{APIKey: os.Getenv("BRAVE_API_KEY")}, web.SearchOptions{}),
	)

	internal := httptest.NewServer(http.NotFoundHandler())
	defer internal.Close()
	_, err := tools.Call(context.Background(), "web_fetch", fmt.Appendf(nil, `{"url": %q}`, internal.URL))
	fmt.Println(err)
	// Output: refused: it is a loopback, private or otherwise non-public address
}
