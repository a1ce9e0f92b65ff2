package transport

import (
	"cmp"
	"errors"
	"net/http"
	"slices"
	"time"

	"github.com/nanoagent/nanoagent"
)

// errTooLargeForRate is the kind for a request with more tokens than the limit per minute.
// Waiting cannot help. Another provider can, as for any rate limit, and so can a shorter prompt.
var errTooLargeForRate error = tooLargeForRate{}

type tooLargeForRate struct{}

func (tooLargeForRate) Error() string { return "the request is too large for the rate limit" }
func (tooLargeForRate) Unwrap() []error {
	return []error{nanoagent.ErrRateLimit, nanoagent.ErrContextFull}
}

// evidence is all that tells what kind of error a vendor has reported.
type evidence struct {
	wording         // of the message and the codes
	codes   wording // of the codes alone

	status        int   // 0 for an error inside a reply, unless it names one
	listed        error // the kind that Spec.ErrorCodes gives for the code, if any
	wait          time.Duration
	waitInMessage bool
}

func gatherEvidence(f *fault, status int, listed error, wait time.Duration) *evidence {
	e := &evidence{status: status, listed: listed, wait: wait, waitInMessage: waitInMessage(f.message) > 0}
	if status < 300 {
		e.status = f.status
	}
	if listed == nil { // otherwise the table has said what the code means
		e.codes = readSentences(f.labels)
	}
	e.wording = slices.Concat(e.codes, readMessage(f.message))
	return e
}

// kind classifies the error. Vendors disagree on statuses and use one code for
// many things, so what they say comes first, then their table, and last the status.
func (e *evidence) kind() error {
	switch {
	case e.listed != nil && !isBroad(e.listed):
		return e.listed
	case e.isBadCall():
		return nanoagent.ErrBadCall
	case e.hasPolicyCode():
		return nanoagent.ErrRefused
	case e.isAccountLimit():
		return e.kindOfAccountLimit()
	case e.isBadKey():
		return nanoagent.ErrAuth
	case e.status == http.StatusUnauthorized || e.status == http.StatusProxyAuthRequired:
		return cmp.Or(e.listed, nanoagent.ErrAuth)
	case e.isReplyLimitTooHigh():
		return nanoagent.ErrBadRequest
	case e.isOverflow():
		return nanoagent.ErrContextFull
	case e.isRefusal():
		return nanoagent.ErrRefused
	case e.isBadFile():
		return nanoagent.ErrBadRequest
	case e.isOutage():
		return nanoagent.ErrUnavailable
	case e.isUnknownModel():
		return nanoagent.ErrUnknownModel
	default:
		return cmp.Or(e.listed, e.kindOfStatus())
	}
}

// isBroad reports whether a kind covers cases that a message can tell apart.
func isBroad(kind error) bool {
	broad := []error{nanoagent.ErrBadRequest, nanoagent.ErrUnavailable, nanoagent.ErrRateLimit, nanoagent.ErrAuth}
	return slices.ContainsFunc(broad, func(b error) bool { return errors.Is(kind, b) })
}

// The ideas that tell the limits of an account apart.
const (
	money       idea = "balance, credit*, funds, budget, spend, spending, 余额"
	unpaid      idea = "billing error, billing not active, billing hard limit, arrear*, overdue, 欠费"
	quota       idea = "quota, usage limit*, key limit, 额度, 配额, 使用上限"
	usedUp      idea = "insufficient, exhaust*, deplet*, reached, hit, too low, out of, used all, 不足, 用尽, 用完, 耗尽, 已达"
	overLimit   idea = usedUp + ", exceed*, over budget, limit, cap"
	throttled   idea = "rate limit*, ratelimit*, too many requests, throttl*, 限流"
	atOnce      idea = "concurren*, in flight, 并发"
	shortPeriod idea = "per sec*, per min*, tpm, rpm, qps"
	longPeriod  idea = "hour, hourly, day, daily, week, weekly, month, monthly, billing cycle, tpd, rpd, 小时, 每日, 每周, 每月"

	// Google says this of every limit, and calls even a limit per minute a quota.
	googleLimit idea = "resource exhausted, resource has been exhausted"
)

func (e *evidence) isAccountLimit() bool {
	return e.status == http.StatusPaymentRequired || e.status == http.StatusTooManyRequests || errors.Is(e.listed, nanoagent.ErrRateLimit) ||
		e.says(throttled) || e.says(googleLimit) || e.isOutOfMoney() ||
		e.says(quota, usedUp+", exceed*") || e.says(shortPeriod, overLimit+", too many") || e.says("too many", "wait")
}

// kindOfAccountLimit tells a limit that passes soon from one that does not. In doubt it is a
// rate limit: a needless retry costs seconds, and a missing one costs the turn.
func (e *evidence) kindOfAccountLimit() error {
	// A limit per day may be a sliding window that has room again in a moment. Google's short waits are no sign of that.
	backSoon := e.wait > 0 && e.wait <= time.Minute && !e.says(googleLimit)
	switch {
	case e.says(atOnce, overLimit): // even of credit, which is set aside for each open request
		return nanoagent.ErrRateLimit
	case e.isOutOfMoney(), e.says("limit 0"), e.says(longPeriod) && !backSoon:
		return nanoagent.ErrQuota
	case e.isTooLargeForRate():
		return errTooLargeForRate
	case e.says(shortPeriod), e.says(longPeriod), e.says(googleLimit), e.waitInMessage, errors.Is(e.listed, nanoagent.ErrRateLimit):
		return nanoagent.ErrRateLimit
	case e.says(linkAnchor, "token limit, rate limit"): // DashScope words its limit per minute as OpenAI does a spent quota
		return nanoagent.ErrRateLimit
	case e.says(quota, usedUp+", current, free"):
		return nanoagent.ErrQuota
	case e.says(throttled), e.says("too many"), e.status == http.StatusTooManyRequests:
		return cmp.Or(e.listed, nanoagent.ErrRateLimit)
	default:
		return cmp.Or(e.listed, nanoagent.ErrQuota)
	}
}

func (e *evidence) isOutOfMoney() bool {
	offersUpgrade := e.says(money, "raise, increase, higher", "rate limit*")
	return e.says(unpaid) || e.says(money, overLimit) && !offersUpgrade && !e.says("token budget, context budget, reasoning budget")
}

func (e *evidence) isTooLargeForRate() bool {
	return (e.status == http.StatusRequestEntityTooLarge || e.says("too large")) &&
		!e.says("output tokens per") // a shorter prompt does nothing for a limit on output
}

// The ideas that show a prompt to be too long.
const (
	window  idea = "context length, context window, context size, context limit, context overflow*, model len, model length, seq len, prompt length, 上下文长度"
	prompt  idea = "prompt, input, inputs, message, messages, conversation, 输入, 上下文"
	tooLong idea = "too long, 超长, 过长"
	tooMuch idea = tooLong + ", exceed*, too large, too many, more than, greater than, larger than, longer than, less than, >, <, 超过, 超出"
)

func (e *evidence) isOverflow() bool {
	return e.says(window) ||
		e.says(prompt, tooLong) ||
		e.says(prompt, "tokens, token count, token limit, length, 长度", tooMuch+", range, reduce") ||
		e.says("request, model, total", "tokens, token count, token limit", tooMuch) ||
		e.says("reduce the length, too many tokens")
}

// isReplyLimitTooHigh reports whether MaxTokens is too high by itself, which no shorter prompt can cure.
func (e *evidence) isReplyLimitTooHigh() bool {
	return e.says(replyLimit, tooMuch) && !e.says(prompt+", token count, total") && !e.codes.says(window)
}

func (e *evidence) isBadCall() bool {
	return e.says("tool use failed, output parse failed, failed to parse input at pos") || e.says("tool call", "failed to parse, error parsing")
}

// hasPolicyCode knows the codes of content policies by their form, since vendors keep adding to them.
func (e *evidence) hasPolicyCode() bool {
	return e.codes.says("policy") && !e.codes.says("policy", "org*, security, access, data")
}

func (e *evidence) isRefusal() bool {
	return e.says("content, prompt, input, output, 内容", "filter*, flagged, moderation, sensitive, inappropriate, prohibited, unsafe, risk, 敏感, 不安全") ||
		e.says("moderation, safety, guardrail*", "flagged, blocked, rejected, violat*") ||
		e.says("content polic*, usage polic*, data inspection, high risk")
}

func (e *evidence) isBadKey() bool {
	return e.says("api key, apikey", "invalid, incorrect, not valid, expired") || e.codes.says("authentication error")
}

// isBadFile matters for the servers that answer 404 or 500 to a file that they cannot take.
func (e *evidence) isBadFile() bool {
	return e.says("image*, pdf*", "support*, unsupported, invalid, decod*, pars*, failed to, could not, unable to, unknown format") ||
		e.says("file*", "not support*") ||
		e.says("multimodal, mmproj, unsupported content")
}

// isOutage matters for the servers that answer 400 when the fault is theirs.
func (e *evidence) isOutage() bool {
	return e.says("overloaded, degraded, temporarily unavailable, at capacity, no capacity") ||
		e.says("model is unavailable, model is loading, loading model") && e.status != http.StatusNotFound
}

func (e *evidence) isUnknownModel() bool {
	const model idea = "model, models, deployment, 模型"
	return e.says(model, "not found, not exist, decommissioned, retired, end of life, no longer available, 不存在") ||
		e.says("model name*, model id, model identifier", "supported, valid, invalid, unknown") ||
		e.says("invalid model, unknown model, unsupported model, no such model, not a valid model, no endpoints found for") ||
		e.codes.says("not found") && e.says(model)
}

func (e *evidence) kindOfStatus() error {
	switch status := e.status; {
	case status == http.StatusForbidden, status == 0 && e.says("unauthenticated, unauthorized, permission*"):
		return nanoagent.ErrAuth
	case status == 0 && e.says("invalid request, invalid argument, invalid prompt, invalid param*, bad request"):
		return nanoagent.ErrBadRequest
	case status == 0:
		return nanoagent.ErrUnavailable
	case status < 400 || status == http.StatusNotFound || status == http.StatusMethodNotAllowed:
		return nanoagent.ErrBadReply
	case status == http.StatusRequestTimeout || status == http.StatusConflict || status >= 498 && status != http.StatusNotImplemented:
		return nanoagent.ErrUnavailable
	default:
		return nanoagent.ErrBadRequest
	}
}
