package rank

import (
	"strings"
	"sync"
	"unicode"

	"github.com/kljensen/snowball/english"
	"github.com/kljensen/snowball/russian"
)

// isUnspaced reports whether r belongs to a script in which spaces do not mark off
// words. Korean counts, since it joins its particles to them.
func isUnspaced(r rune) bool {
	const firstThai, longVowel = 0x0E00, 'ー'
	return r >= firstThai && (r == longVowel || unicode.In(r, unicode.Han, unicode.Hiragana, unicode.Katakana,
		unicode.Hangul, unicode.Thai, unicode.Lao, unicode.Khmer, unicode.Myanmar))
}

// isMinorWord reports whether a word in lower case serves grammar rather than meaning.
func isMinorWord(word string) bool {
	switch word {
	case "could", "would", "might", "must", "shall", "us", "also", "please",
		"d", "ll", "m", "re", "ve", "didn", "doesn", "isn", "wasn": // what an apostrophe leaves
		return true
	}
	return english.IsStopWord(word) || russian.IsStopWord(word)
}

// isMinorCharacter is isMinorWord for Chinese.
func isMinorCharacter(r rune) bool {
	return strings.ContainsRune("的了着过過是在有和与與也都就很不吗嗎呢吧啊我你您他她它们們这這那哪个個什么麼怎谁誰", r)
}

// irregularForms maps the English forms that no rule stems to their base. It leaves out
// those that are as often another word, such as "left", "saw" and "rose".
var irregularForms = sync.OnceValue(func() map[string]string {
	const families = `become became, begin began begun, bite bitten, blow blew blown, break broke broken,
		bring brought, build built, buy bought, catch caught, choose chose chosen, come came, deal dealt,
		dig dug, draw drew drawn, dream dreamt, drink drank drunk, drive drove driven, eat ate eaten,
		fall fell fallen, feed fed, feel felt, fight fought, find found, fly flew flown,
		forget forgot forgotten, freeze froze frozen, get got gotten, give gave given, go went gone goes,
		grow grew grown, hang hung, hear heard, hide hid hidden, hold held, keep kept, know knew known,
		lead led, learn learnt, lend lent, lose lost, make made, mean meant, meet met, pay paid,
		ride rode ridden, run ran, say said, see seen, seek sought, sell sold, send sent, shake shook shaken,
		show shown, sing sang sung, sit sat, sleep slept, speak spoke spoken, spend spent, stand stood,
		steal stole stolen, swim swam swum, take took taken, teach taught, tell told, think thought,
		throw threw thrown, understand understood, wake woke woken, wear wore worn, win won, write wrote written,
		child children, foot feet, knife knives, man men, mouse mice, person people, tooth teeth, wife wives, woman women`
	bases := map[string]string{}
	for family := range strings.SplitSeq(families, ",") {
		forms := strings.Fields(family)
		for _, form := range forms[1:] {
			bases[form] = forms[0]
		}
	}
	return bases
})
