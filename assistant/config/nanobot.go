package config

import (
	"errors"
	"slices"
	"strings"

	"github.com/nanoagent/nanoagent/internal/text"
	"github.com/nanoagent/nanoagent/provider"
)

// movedTo returns where a key of nanobot's, or of its guides', lives in our schema.
func movedTo(spelled string) []string {
	switch fold(spelled) {
	case "agent.restricttoworkspace", "agents.defaults.restricttoworkspace", "tools.exec.restricttoworkspace":
		return []string{"tools", "restrict_to_workspace"}
	case "mcpservers":
		return []string{"tools", "mcp_servers"}
	case "agents", "agents.defaults":
		return []string{"agent"}
	}
	return nil
}

// nanobotOnly reports whether key is one that nanobot has in this section and we lack.
func nanobotOnly(section []string, key string) bool {
	var keys string
	switch at := strings.Join(section, "."); {
	case at == "":
	case at == "agent":
		keys = `context_block_limit max_concurrent_subagents fail_on_tool_error max_tool_result_chars
			provider_retry_mode tool_hint_max_length timezone_mode bot_name bot_icon unified_session
			idle_compact_after_minutes idle_compact_check_interval_seconds session_ttl_minutes
			consolidation_ratio max_messages dream`
	case section[0] == "providers":
		keys = "thinking_style display_name api use_proxy region profile"
	case section[0] == "model_presets":
		keys = "label api extra_headers extra_query extra_body"
	case at == "channels":
		keys = `show_reasoning send_max_retries transcription_provider transcription_language extract_document_text
			whatsapp feishu mochat dingtalk email slack qq matrix wecom msteams signal websocket napcat mattermost`
	case section[0] == "channels":
		keys = `show_reasoning mode reply_to_message react_emoji connection_pool_size pool_timeout inline_keyboards
			stream_edit_interval rich_messages drop_pending_updates webhook_url webhook_listen_host webhook_listen_port
			webhook_path webhook_secret_token webhook_max_connections gateway_url intents allow_channels
			read_receipt_emoji working_emoji working_emoji_delay proxy_username proxy_password
			state_dir poll_timeout reply_progress_messages reply_progress_max_messages
			context_message_budget block_streaming block_streaming_min_chars block_streaming_max_messages`
	case at == "gateway":
		keys = "host port restart_mode"
	case at == "gateway.heartbeat":
		keys = "keep_recent_messages"
	case at == "api":
		keys = "timeout"
	case at == "transcription":
		keys = "language max_duration_sec max_upload_mb"
	case at == "tools":
		keys = `my image_generation cli_apps max_session_messages_per_minute
			allow_local_preview_access webui_allow_local_service_access webui_allow_remote_package_install`
	case at == "tools.exec":
		keys = `path_prepend sandbox sandbox_ro_binds sandbox_rw_binds allow_patterns deny_patterns
			max_runtime_limit idle_timeout idle_action`
	case at == "tools.web":
		keys = "user_agent fetch"
	case at == "tools.web.search":
		keys = "timeout"
	}
	return slices.Contains(strings.Fields(fold(keys)), fold(key))
}

var errUnknownKey = errors.New("unknown key")

// forgiveNanobot takes the unknown keys of a file in nanobot's shape for those of
// another release, since no list stays complete. As in nanobot, one at the top
// level is still a mistake, and so is a slip for one of ours.
func (f *file) forgiveNanobot() {
	f.mistakes = slices.DeleteFunc(f.mistakes, func(m *Error) bool {
		forgiven := f.nanobot && errors.Is(m, errUnknownKey) && strings.Contains(m.Key, ".")
		if forgiven {
			f.unsupported = append(f.unsupported, text.Short(m.Key, 200))
		}
		return forgiven
	})
}

// providerName returns the name under which an entry of "providers" is kept.
func providerName(name string) string {
	name = fold(name)
	for _, spec := range provider.Specs() {
		if slices.ContainsFunc(spec.Aliases, func(alias string) bool { return fold(alias) == name }) {
			return spec.Name
		}
	}
	return name
}
