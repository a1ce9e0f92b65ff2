openapi: 3.1.0
info:
  title: nanoagent
  version: "1"
  description: |
    An agent's sessions, and the same agent behind OpenAI's chat protocol.
    The host decides how a request is authenticated. A request reaches only
    its owner's sessions: another owner's id names a different session.
  license: {name: Apache-2.0, identifier: Apache-2.0}
servers:
  - url: .
security:
  - bearer: []
paths:
  /v1/sessions:
    get:
      operationId: listSessions
      summary: List the owner's sessions, by id
      parameters:
        - {name: after, in: query, description: The last id of the page before, schema: {type: string}}
        - $ref: "#/components/parameters/limit"
      responses:
        "200":
          description: A page of sessions
          content: {application/json: {schema: {$ref: "#/components/schemas/SessionList"}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/sessions/{id}:
    parameters: [{$ref: "#/components/parameters/id"}]
    get:
      operationId: readSession
      summary: Read a session's status and messages, oldest first
      parameters:
        - $ref: "#/components/parameters/after"
        - $ref: "#/components/parameters/limit"
      responses:
        "200":
          description: A page of the transcript
          content: {application/json: {schema: {$ref: "#/components/schemas/Session"}}}
        default: {$ref: "#/components/responses/Error"}
    delete:
      operationId: deleteSession
      summary: Cancel a session's turns and erase it. The owner's memory stays.
      responses:
        "204": {description: "It is gone, or never existed"}
        default: {$ref: "#/components/responses/Error"}
  /v1/sessions/{id}/messages:
    parameters: [{$ref: "#/components/parameters/id"}]
    post:
      operationId: sendMessage
      summary: Queue a turn. The first creates the session.
      description: |
        If the turn before it is paused, its pending calls are declined. Without
        a cluster, the reply waits until the turns before it have ended.
      parameters:
        - {name: Idempotency-Key, in: header, description: Used if the body has no id, schema: {type: string, maxLength: 256}}
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/NewMessage"}}}
      responses:
        "202": {$ref: "#/components/responses/Accepted"}
        default: {$ref: "#/components/responses/Error"}
  /v1/sessions/{id}/events:
    parameters: [{$ref: "#/components/parameters/id"}]
    get:
      operationId: followSession
      summary: Follow a session by server-sent events
      description: |
        Sends the stored events, then `status`, then events as they happen. The
        session need not exist yet. Each event's name is its `kind`, its id is
        its `cursor`, and its data is an Event. The server may hang up at any
        time; reconnect with Last-Event-ID.
      parameters:
        - {name: Last-Event-ID, in: header, description: Takes precedence over `after`, schema: {type: string}}
        - $ref: "#/components/parameters/after"
      responses:
        "200":
          description: A stream that does not end with the turn
          content: {text/event-stream: {schema: {$ref: "#/components/schemas/Event"}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/sessions/{id}/decisions:
    parameters: [{$ref: "#/components/parameters/id"}]
    post:
      operationId: decide
      summary: Approve, decline or answer waiting calls
      description: |
        All apply or none does. The status is 409 if an id is used or unknown, 400 if
        a decision does not fit its wait, and 403 if the host does not allow it.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [decisions]
              additionalProperties: false
              properties:
                decisions: {type: array, minItems: 1, items: {$ref: "#/components/schemas/Decision"}}
      responses:
        "202": {$ref: "#/components/responses/Accepted"}
        default: {$ref: "#/components/responses/Error"}
  /v1/sessions/{id}/resume:
    parameters: [{$ref: "#/components/parameters/id"}]
    post:
      operationId: resume
      summary: Carry on an interrupted turn. With no open turn the status is 409.
      responses:
        "202": {$ref: "#/components/responses/Accepted"}
        default: {$ref: "#/components/responses/Error"}
  /v1/sessions/{id}/cancel:
    parameters: [{$ref: "#/components/parameters/id"}]
    post:
      operationId: cancel
      summary: Stop the open turn and drop the queued ones
      responses:
        "202": {$ref: "#/components/responses/Accepted"}
        default: {$ref: "#/components/responses/Error"}
  /v1/sessions/{id}/reset:
    parameters: [{$ref: "#/components/parameters/id"}]
    post:
      operationId: reset
      summary: Cancel, and start the conversation afresh
      description: The transcript, the metadata and background waits stay.
      responses:
        "202": {$ref: "#/components/responses/Accepted"}
        default: {$ref: "#/components/responses/Error"}
  /v1/sessions/{id}/rewind:
    parameters: [{$ref: "#/components/parameters/id"}]
    post:
      operationId: rewind
      summary: Cancel, and take back a turn and all later ones
      description: It undoes no effect. The status is 403 unless the host allows it, and 409 for an unknown turn.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [turn_id]
              additionalProperties: false
              properties:
                turn_id: {type: string, description: The id of the turn's first message}
      responses:
        "202": {$ref: "#/components/responses/Accepted"}
        default: {$ref: "#/components/responses/Error"}
  /v1/sessions/{id}/fork:
    parameters: [{$ref: "#/components/parameters/id"}]
    post:
      operationId: fork
      summary: Copy the session into a new one
      description: The status is 403 unless the host allows it, 409 for an unknown turn, and 400 if the new id is in use.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [to]
              additionalProperties: false
              properties:
                to: {type: string, minLength: 1, maxLength: 256, description: The new session's id}
                turn_id: {type: string, description: Copy only what came before this turn}
      responses:
        "202": {$ref: "#/components/responses/Accepted"}
        default: {$ref: "#/components/responses/Error"}
  /v1/sessions/{id}/meta:
    parameters: [{$ref: "#/components/parameters/id"}]
    post:
      operationId: setMeta
      summary: Change keys of the session's metadata
      description: If the host does not let clients set one of the keys, nothing changes and the status is 403.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [meta]
              additionalProperties: false
              properties:
                meta: {type: object, minProperties: 1, description: "A value has at most 1,024 bytes. An empty one removes its key.", additionalProperties: {type: string}}
      responses:
        "202": {$ref: "#/components/responses/Accepted"}
        default: {$ref: "#/components/responses/Error"}
  /v1/chat/completions:
    post:
      operationId: createChatCompletion
      summary: Run the agent on a conversation that the client keeps
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/ChatRequest"}}}
      responses:
        "200":
          description: The answer. A stream ends with `[DONE]`, or else with an Error.
          content:
            application/json: {schema: {$ref: "#/components/schemas/Completion"}}
            text/event-stream:
              schema:
                oneOf: [{$ref: "#/components/schemas/Completion"}, {$ref: "#/components/schemas/Error"}]
        default: {$ref: "#/components/responses/Error"}
  /v1/models:
    get:
      operationId: listModels
      summary: List the one model, which is the agent
      responses:
        "200":
          description: OpenAI's list
          content:
            application/json:
              schema:
                type: object
                required: [object, data]
                properties:
                  object: {const: list}
                  data: {type: array, items: {$ref: "#/components/schemas/Model"}}
        default: {$ref: "#/components/responses/Error"}
  /v1/models/{model}:
    get:
      operationId: readModel
      summary: Describe that model
      parameters: [{name: model, in: path, required: true, schema: {type: string}}]
      responses:
        "200":
          description: The model
          content: {application/json: {schema: {$ref: "#/components/schemas/Model"}}}
        default: {$ref: "#/components/responses/Error"}
  /openapi.yaml:
    get:
      operationId: describe
      summary: This document
      responses:
        "200":
          description: OpenAPI 3.1
          content: {application/yaml: {schema: {type: object}}}
        default: {$ref: "#/components/responses/Error"}
components:
  securitySchemes:
    bearer: {type: http, scheme: bearer, description: Or whatever the host's Owner function reads}
  parameters:
    id: {name: id, in: path, required: true, description: Chosen by the client, schema: {type: string, minLength: 1, maxLength: 256}}
    after: {name: after, in: query, description: A cursor, schema: {type: string}}
    limit: {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 1000, default: 1000}}
  responses:
    Accepted:
      description: Stored. The outcome comes as events.
      content:
        application/json:
          schema:
            type: object
            additionalProperties: false
            properties:
              turn_id: {type: string, description: For a message}
    Error:
      description: |
        400 bad input, 401 no owner, 403 cross-site post or not allowed, 404, 405, 408 slow body,
        409 no such wait or turn, 413 large body, 422 a turn without an
        answer, 429 a limit, 5xx a fault that the server has logged.
      content: {application/json: {schema: {$ref: "#/components/schemas/Error"}}}
  schemas:
    Error:
      type: object
      required: [error]
      properties:
        error:
          type: object
          required: [message, type, param, code]
          additionalProperties: false
          properties:
            message: {type: string}
            type: {enum: [invalid_request_error, server_error]}
            param: {type: "null"}
            code: {type: string}
    NewMessage:
      type: object
      description: Needs text that is not blank, or a file
      additionalProperties: false
      properties:
        id: {type: string, maxLength: 256, description: "Names the turn. An id among the session's last 1,000 starts no second one."}
        text: {type: string}
        files: {$ref: "#/components/schemas/Files"}
        steer: {type: boolean, description: "Join the running turn at its next step, if there is one. Gives 403 unless the host has set AllowSteering."}
    Files: {type: array, maxItems: 1000, description: "PNG, JPEG, GIF, WebP or PDF", items: {type: string, contentEncoding: base64}}
    Meta: {type: object, description: The keys that the host lets clients read, additionalProperties: {type: string}}
    SessionList:
      type: object
      required: [sessions, more]
      additionalProperties: false
      properties:
        more: {type: boolean}
        sessions:
          type: array
          items:
            type: object
            required: [id, updated]
            additionalProperties: false
            properties:
              id: {type: string}
              updated: {type: string, format: date-time}
              meta: {$ref: "#/components/schemas/Meta"}
    Session:
      type: object
      required: [id, status, messages, cursor, more]
      additionalProperties: false
      properties:
        id: {type: string}
        status: {$ref: "#/components/schemas/Status"}
        messages: {type: array, items: {$ref: "#/components/schemas/Message"}}
        cursor: {type: string, description: "Pass it as `after`, for the next page or to follow from here"}
        more: {type: boolean}
    Status:
      type: object
      required: [state]
      additionalProperties: false
      properties:
        state: {enum: [idle, running, paused, interrupted]}
        turns: {type: array, description: The ids of unfinished turns, items: {type: string}}
        pending: {type: array, description: A paused turn with none waits for the host, items: {$ref: "#/components/schemas/Pending"}}
        background: {type: array, description: Waits that hold up no turn, items: {$ref: "#/components/schemas/Pending"}}
        agent: {type: string, description: The name of the handoff that gave the conversation away}
        meta: {$ref: "#/components/schemas/Meta"}
        failed:
          type: array
          description: Turns without a whole answer, since the last post to this session
          items:
            type: object
            required: [turn_id, code, message]
            additionalProperties: false
            properties:
              turn_id: {type: string}
              code: {type: string}
              message: {type: string}
    Message:
      type: object
      required: [id, role, text]
      additionalProperties: false
      properties:
        id: {type: string}
        time: {type: string, format: date-time}
        meta: {$ref: "#/components/schemas/Meta"}
        role: {enum: [user, assistant, tool]}
        text: {type: string, description: Empty for a failed call}
        reasoning: {type: string}
        files: {type: array, description: Their media types, items: {type: string}}
        calls: {type: array, items: {$ref: "#/components/schemas/Call"}}
        call_id: {type: string, description: The latest call with this id is the one answered}
        is_error: {type: boolean}
        final: {type: boolean, description: This tool result is the turn's answer}
        stopped: {type: boolean, description: "This reply was cancelled, and is as much as had been shown"}
        preview: {type: boolean, description: "`text` is only what the model was shown of a long result"}
        joined: {type: boolean, description: The user sent it during the turn}
        background: {type: boolean, description: "The result of the background call `call_id`, and not the user's words"}
    Call:
      type: object
      required: [id, name, args]
      additionalProperties: false
      properties:
        id: {type: string}
        name: {type: string}
        args: {type: object}
    Pending:
      type: object
      required: [id, call, kind]
      additionalProperties: false
      properties:
        id: {type: string}
        call: {$ref: "#/components/schemas/Call"}
        kind: {enum: [approval, client], description: Whether it waits for approval or for a result}
        path: {type: array, description: The subagents that lead to the call, items: {type: string}}
        summary: {type: string, description: What will happen if it is approved}
        cause: {type: string, description: "Why it has not run, though it was approved"}
        payload: {description: "The tool's JSON for whoever answers, such as a question"}
        deadline: {type: string, format: date-time}
    Decision:
      type: object
      required: [id]
      oneOf: [{required: [approve]}, {required: [result]}, {required: [error]}]
      additionalProperties: false
      properties:
        id: {type: string, description: "The Pending's id, not its call's"}
        approve: {type: boolean}
        note: {type: string, description: Told to the model if the call is declined}
        args: {type: object, description: "Replaces the arguments of a call that is approved, if the host allows it"}
        result:
          type: object
          additionalProperties: false
          properties:
            text: {type: string}
            files: {$ref: "#/components/schemas/Files"}
        error: {type: string, minLength: 1, description: "The call failed, and the model is told this"}
    Event:
      type: object
      required: [kind]
      additionalProperties: false
      properties:
        kind:
          description: The first seven are stored and have a cursor. Ignore kinds you do not know.
          enum: [message, tool_start, pause, background, decision, rewind, end, text, reasoning, partial, tool_input, tool_progress, reset, status, restart]
        cursor: {type: string}
        turn_id: {type: string}
        text: {type: string, description: "The next piece of the reply or of a call's arguments, or a tool's progress"}
        message: {$ref: "#/components/schemas/Message"}
        call_id: {type: string}
        tool: {type: string, description: The tool whose arguments are being written}
        message_id: {type: string, description: "Drop the last message with this id, and all after it"}
        value: {type: object, description: A typed answer so far}
        pending: {type: array, items: {$ref: "#/components/schemas/Pending"}}
        decisions: {type: array, description: Only those on approvals, items: {$ref: "#/components/schemas/Decision"}}
        reason: {type: string, description: "`answer`, or why there is none"}
        status: {$ref: "#/components/schemas/Status"}
    ChatRequest:
      type: object
      description: |
        OpenAI's request. A tool_choice that demands a call, logprobs, audio and n
        above 1 are refused. Other fields, the client's tools among them, are ignored.
      required: [messages]
      properties:
        model: {type: string, description: Any name reaches the agent}
        messages:
          type: array
          items:
            type: object
            required: [role]
            properties:
              role: {enum: [system, developer, user, assistant, tool]}
              content:
                type: [string, array, "null"]
                items:
                  type: object
                  required: [type]
                  properties:
                    type: {enum: [text, refusal, image_url, file]}
                    text: {type: string}
                    refusal: {type: string}
                    image_url: {type: object, properties: {url: {type: string, description: "A base64 data: URL"}}}
                    file: {type: object, properties: {file_data: {type: string, description: "A base64 data: URL"}}}
        stop: {type: [string, array, "null"], maxItems: 100, items: {type: string}, description: "The answer ends before the first of these, unless it is JSON"}
        response_format:
          type: object
          description: A JSON answer is checked before it is sent
          properties:
            type: {enum: [text, json_object, json_schema]}
            json_schema: {type: object, properties: {schema: {type: object}}}
        stream: {type: boolean}
        stream_options: {type: object, properties: {include_usage: {type: boolean}}}
        temperature: {type: number, minimum: 0, maximum: 2}
        max_completion_tokens: {type: integer, description: Can only lower the host's limit}
        max_tokens: {type: integer, description: The same}
        reasoning_effort: {type: string, description: Used if the host sets none}
    Completion:
      type: object
      required: [id, object, created, model, choices]
      additionalProperties: false
      properties:
        id: {type: string}
        object: {enum: [chat.completion, chat.completion.chunk]}
        created: {type: integer}
        model: {type: string}
        choices:
          type: array
          maxItems: 1
          items:
            type: object
            required: [index, finish_reason]
            additionalProperties: false
            properties:
              index: {const: 0}
              message: {$ref: "#/components/schemas/Answer"}
              delta: {$ref: "#/components/schemas/Answer"}
              logprobs: {type: "null"}
              finish_reason: {enum: [stop, length, content_filter, null]}
        usage:
          type: object
          description: Of all the turn's model calls
          required: [prompt_tokens, completion_tokens, total_tokens]
          additionalProperties: false
          properties:
            prompt_tokens: {type: integer}
            completion_tokens: {type: integer}
            total_tokens: {type: integer}
            prompt_tokens_details: {type: object, properties: {cached_tokens: {type: integer}}}
            completion_tokens_details: {type: object, properties: {reasoning_tokens: {type: integer}}}
    Answer:
      type: object
      additionalProperties: false
      properties:
        role: {const: assistant}
        content: {type: string}
        refusal: {type: "null"}
    Model:
      type: object
      required: [id, object, created, owned_by]
      additionalProperties: false
      properties:
        id: {type: string}
        object: {const: model}
        created: {type: integer}
        owned_by: {type: string}
