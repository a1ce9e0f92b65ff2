package facts

import "testing"

// Marks are stored, so this one must go on being read. Its hash is that of "lives in oslo 市 ".
const storedMark = "[fact-hash] forgotten words=4 sha256=b3d89da67298945a245ad851439a188a"

func TestStoredMark(t *testing.T) {
	if got := ForgottenMark("- Lives in  Oslo市."); got != storedMark {
		t.Errorf("got %s", got)
	}
	var forgotten Forgotten
	if forgotten.Read("Said: "+storedMark) || !forgotten.Read(storedMark) || !forgotten.FoundIn("she lives in\nOSLO市区") || forgotten.FoundIn("olives in Oslo市") {
		t.Errorf("got %+v", forgotten)
	}
}
