package skills_test

import (
	"fmt"
	"log"
	"os"

	"github.com/nanoagent/nanoagent/assistant/skills"
)

func ExampleLoad() {
	root, err := os.OpenRoot(".")
	if err != nil {
		log.Fatal(err)
	}
	defer root.Close()
	found, problems := skills.Load(root, "testdata")
	fmt.Println(found[0].Name, "-", found[0].Description, problems)
	// Output: tea - How to brew tea. []
}
