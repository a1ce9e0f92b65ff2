package rank

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

func search(query string, docs ...string) []int {
	var x Index
	for _, doc := range docs {
		x.Add(Field{doc, 1})
	}
	return slices.Collect(Best(x.Scores(query)))
}

func TestWhatMatches(t *testing.T) {
	for _, c := range []struct{ query, match, other string }{
		{"When did she paint?", "I love painting", "when did she"},
		{"what did I buy", "We bought a kettle", "what a day"},
		{"children", "my child", "chill"},
		{"user info", "getUserInfo", "getusers"},
		{"server", "HTTPServer", "HTTP"},
		{"url", "listURLs", "list"},
		{"github", "GitHub", "git"},
		{"issue", "create_issue", "tissue"},
		{"cafe", "Café", "cage"},
		{"ＡＢＣ", "abc", "ab"},
		{"US", "in the US", "in the UK"},
		{"the who", "The Who", "a band"},
		{"книги", "моя книга", "мой кот"},
		{"我的猫叫什么？", "家里养了一只猫", "我的车是什么"},
		{"红茶", "喜欢喝红茶", "喜欢喝绿茶"},
		{"茶", "喜欢喝绿茶", "咖啡"},
		{"iphone", "买了iPhone手机", "买了手机"},
		{"コーヒー", "毎朝コーヒーを飲む", "ビール"},
		{"서울에서", "서울은 크다", "부산"},
		{"กาแฟ", "ฉันชอบกาแฟมาก", "น้ำ"},
		{"🍋", "a🍋tree", "a tree"},
		{"bytes", "bad\xffbytes\xe4\xb8", "\xff"},
	} {
		if got := search(c.query, c.match, c.other); !slices.Equal(got, []int{0}) {
			t.Errorf("%q in %q and %q finds %v", c.query, c.match, c.other, got)
		}
	}
}

func TestOrder(t *testing.T) {
	for _, c := range [][]string{ // a query, then documents from best to worst
		{"turn off", "turn off", "turn on"},
		{"red kettle", "kettle", "red hat", "red cap and red coat and a long scarf too, knitted by hand last winter"},
	} {
		if got := search(c[0], c[1:]...); len(got) != len(c)-1 || !slices.IsSorted(got) {
			t.Errorf("%q gives %v", c, got)
		}
	}
	var x Index
	x.Add(Field{"mail", 3}, Field{"send", 1})
	x.Add(Field{"send", 3}, Field{"mail", 1})
	if scores := x.Scores("mail"); scores[0] <= scores[1] {
		t.Errorf("weights give the scores %v", scores)
	}
}

func randomText(r *rand.Rand, words int) string {
	var b strings.Builder
	for range words {
		fmt.Fprintf(&b, "%d ", r.IntN(1+r.IntN(5000)))
	}
	return b.String()
}

func TestRemovedDocumentsLeaveNoTrace(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	var edited, fresh Index
	var kept []int
	for range 600 {
		field := Field{randomText(r, r.IntN(200)), 1 + r.IntN(200)}
		if doc := edited.Add(field); r.IntN(3) > 0 {
			edited.Remove(doc)
		} else {
			fresh.Add(field)
			kept = append(kept, doc)
		}
	}
	query := randomText(r, 20)
	want := make([]float32, 600)
	for i, score := range fresh.Scores(query) {
		want[kept[i]] = score
	}
	if got := edited.Scores(query); !slices.Equal(got, want) || slices.Max(got) == 0 {
		t.Errorf("got %v, want %v", got, want)
	}
	if !edited.Wasteful() || fresh.Wasteful() {
		t.Error("only the edited index should be wasteful")
	}
}
