package facts

import (
	"strings"
	"testing"
)

func TestHeadingsKeepTheirMeaning(t *testing.T) {
	before, after := "## Likes\n- peanuts\n## Allergic to\n", "## Likes\n## Allergic to\n- peanuts\n"
	if got := Missing("Added:", after, before); got != "Added:\n- peanuts (under ## Allergic to)" {
		t.Errorf("got %q", got)
	}
	page, _ := Edit(after, []string{"tea"}, nil)
	if page, _ = Edit(page, []string{"cats"}, nil); page != after+"\n## Other facts\n\n- tea\n- cats\n" {
		t.Errorf("got %q", page)
	}
}

func TestFitShowsPartOfAHugeParagraph(t *testing.T) {
	if got := Fit("# Memory\n"+strings.Repeat("字", 7000), 1000); strings.Count(got, "字") < 300 || len(got) > 1100 {
		t.Errorf("got %q", got)
	}
}
