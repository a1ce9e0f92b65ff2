package catalog

// A Quirk is a set of departures from the plain form of a protocol.
type Quirk uint64

// The departures. Each concerns requests: replies are read the same way from every vendor.
const (
	MaxCompletionTokens  Quirk = 1 << iota // the limit is max_completion_tokens, not max_tokens
	NoTemperature                          // the model fixes its own temperature
	NoStreamOptions                        // stream_options is refused
	StringContent                          // content is a string, so a note stands in for each file
	DocumentURL                            // a PDF is a document_url part
	NoUserAfterTool                        // an assistant message must stand between a result and a user message
	PlainCallIDs                           // call ids are up to 40 letters, digits, _ or -
	NineCharCallIDs                        // call ids are nine letters or digits
	SignedCalls                            // calls made by another model need a stand-in for the thought signature
	ThinkingType                           // an effort sets thinking.type
	EnableThinking                         // an effort sets enable_thinking, which needs a streamed reply
	NestedEffort                           // the effort is reasoning.effort
	NoEffort                               // the model takes no level of effort
	AdaptiveThinking                       // thinking takes a level, not a budget of tokens
	ThinksByDefault                        // the model thinks unless the effort is "none"
	AlwaysThinks                           // the model cannot stop thinking, so the effort "none" becomes "low"
	NeverThinks                            // there is no encrypted reasoning to ask for
	NoForceWhileThinking                   // a forced tool becomes "auto" while the model thinks
	ReasoningOnCalls                       // each message with calls needs reasoning_content, even if blank
	NoReasoningHistory                     // reasoning fields in the history are refused
	PreferResponses                        // Responses is used on the vendor's own host, or tried first if the vendor has none
	CacheControl                           // Chat requests must ask for prompt caching
	ShortReplies                           // max_tokens may not pass 4,096
	SchemaAlone                            // there is a schema mode, for requests without tools
	SchemaWithTools                        // there is a schema mode, with or without tools
	OnlyAutoToolChoice                     // a forced tool becomes "auto", and the choice "none" leaves the tools out
	NoDocuments                            // images are the only files taken, so a note stands in for each PDF
	NoNamedToolChoice                      // a tool is forced by offering it alone, with the choice "required"
	NoEffortWithTools                      // a Chat request with tools has the effort "none", or no effort if the model lacks that
	NoReasoningSummary                     // a summary of the reasoning may not be asked for
	NoSystemRole                           // the instructions go at the start of the first user message
	BindsThinking                          // thinking goes back only while the instructions, tools and messages before it are unchanged
)

// Has reports whether q holds any of the given departures.
func (q Quirk) Has(some Quirk) bool { return q&some != 0 }
