package transport

import (
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"time"
)

// waitInHeader reads how long the headers ask us to wait.
func waitInHeader(h http.Header) time.Duration {
	if ms, err := strconv.ParseFloat(h.Get("Retry-After-Ms"), 64); err == nil && ms > 0 {
		return boundedWait(ms, time.Millisecond)
	}
	if s, err := strconv.ParseFloat(h.Get("Retry-After"), 64); err == nil && s > 0 {
		return boundedWait(s, time.Second)
	}
	if at, err := http.ParseTime(h.Get("Retry-After")); err == nil {
		return max(time.Until(at), 0)
	}
	return 0
}

var (
	waitPhrase = lazyRegexp(`(?:again|retry|resets?|wait) (?:in |after |for )?(?:about )?((?:[\d.]+ ?[a-z]+ ?){1,4})`)
	waitAmount = lazyRegexp(`([\d.]+) ?([a-z]+)`)
)

// waitInMessage reads a wait such as "try again in 1m11.05s" or "retry after 45 seconds".
// An error inside a stream has no headers of its own, so its words are all there is.
func waitInMessage(message string) time.Duration {
	phrase := waitPhrase().FindStringSubmatch(strings.ToLower(message))
	if phrase == nil {
		return 0
	}
	var wait time.Duration
	for _, amount := range waitAmount().FindAllStringSubmatch(phrase[1], -1) {
		count, _ := strconv.ParseFloat(amount[1], 64) // what is no number adds nothing
		wait += boundedWait(count, timeUnit(amount[2]))
	}
	return wait
}

// timeUnit returns 0 for a word that names none.
func timeUnit(word string) time.Duration {
	switch word {
	case "ms", "millisecond", "milliseconds":
		return time.Millisecond
	case "s", "sec", "secs", "second", "seconds":
		return time.Second
	case "m", "min", "mins", "minute", "minutes":
		return time.Minute
	case "h", "hour", "hours":
		return time.Hour
	case "d", "day", "days":
		return 24 * time.Hour
	default:
		return 0
	}
}

// boundedWait returns count units, but at most a day, which keeps the conversion in range.
func boundedWait(count float64, unit time.Duration) time.Duration {
	return time.Duration(min(max(count, 0)*float64(unit), float64(24*time.Hour))).Round(time.Microsecond)
}

// lazyRegexp keeps the cost of compiling a pattern from programs that never see an error.
func lazyRegexp(pattern string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pattern) })
}
