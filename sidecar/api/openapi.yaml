openapi: 3.0.3
info:
  title: Countersign
  version: "1"
  description: |
    Two listeners share this document. Agents call the operations tagged `agents` with an agent's
    token; people call those tagged `admin` with a person's token. Requests are strict: unknown
    fields, duplicate keys and invalid Unicode are refused.
servers:
  - {url: "http://127.0.0.1:8470", description: Agents}
  - {url: "http://127.0.0.1:8471", description: Admin}
tags:
  - {name: agents, description: On the agents' listener}
  - {name: admin, description: On the admin listener}
  - {name: status, description: "On both listeners, without a token"}
security:
  - token: []
paths:
  /v1/actions:
    post:
      tags: [agents]
      operationId: propose
      summary: Propose an action
      description: An action that policy allows runs before the answer. For any other, the call waits for people at most `wait`.
      parameters:
        - $ref: "#/components/parameters/Wait"
        - name: Idempotency-Key
          in: header
          description: A repeat with this key returns the stored action.
          schema: {type: string, maxLength: 255}
      requestBody: {$ref: "#/components/requestBodies/Proposal"}
      responses:
        "200": {$ref: "#/components/responses/Over"}
        "202": {$ref: "#/components/responses/NotOver"}
        default: {$ref: "#/components/responses/Problem"}
    get:
      tags: [admin]
      operationId: list
      summary: List the actions that the person may see, newest first
      parameters:
        - name: state
          in: query
          explode: false
          schema: {type: array, items: {$ref: "#/components/schemas/State"}}
        - {name: unresolved, in: query, description: "Only the actions that wait for a person's finding.", schema: {type: boolean}}
        - {name: before, in: query, description: "The previous page's `before`.", schema: {type: string}}
        - {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 500, default: 50}}
      responses:
        "200":
          description: One page. It may be short or empty while `before` is set.
          content:
            application/json:
              schema:
                type: object
                additionalProperties: false
                required: [actions]
                properties:
                  actions: {type: array, items: {$ref: "#/components/schemas/Action"}}
                  before: {type: string}
                  person: {type: string, description: The caller's name.}
        default: {$ref: "#/components/responses/Problem"}
  /v1/actions/{id}:
    parameters:
      - $ref: "#/components/parameters/Id"
    get:
      tags: [agents, admin]
      operationId: read
      summary: Read an action, or wait for its end
      description: |
        For an agent, `wait` defaults to 0. Waiting runs an approved `on_request` action; reading does not.
        For a person the answer is always 200, and has `card` and `claims`.
      parameters:
        - $ref: "#/components/parameters/Wait"
      responses:
        "200": {$ref: "#/components/responses/Over"}
        "202": {$ref: "#/components/responses/NotOver"}
        default: {$ref: "#/components/responses/Problem"}
    delete:
      tags: [agents]
      operationId: withdraw
      summary: Withdraw an action that has not started
      responses:
        "200": {$ref: "#/components/responses/Over"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/actions/{id}/execute:
    parameters:
      - $ref: "#/components/parameters/Id"
    post:
      tags: [agents]
      operationId: execute
      summary: Present an action again, and run it if it is the approved one
      description: Any drift and any second use get 409, and spend nothing. `reason` and `run` are ignored.
      parameters:
        - $ref: "#/components/parameters/Wait"
      requestBody: {$ref: "#/components/requestBodies/Proposal"}
      responses:
        "200": {$ref: "#/components/responses/Over"}
        "202": {$ref: "#/components/responses/NotOver"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/actions/{id}/votes:
    parameters:
      - $ref: "#/components/parameters/Id"
    post:
      tags: [admin]
      operationId: vote
      summary: Approve or deny one digest
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [digest, vote]
              properties:
                digest: {$ref: "#/components/schemas/Digest"}
                vote: {type: string, enum: [approve, deny]}
                comment: {type: string, maxLength: 2000, description: A denial's comment reaches the agent.}
      responses:
        "200":
          description: The vote counted.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Action"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/actions/{id}/resolution:
    parameters:
      - $ref: "#/components/parameters/Id"
    post:
      tags: [admin]
      operationId: resolve
      summary: Say what an action with an unknown outcome or effect did (operators)
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [finding]
              properties:
                finding: {type: string, enum: [ran, did_not_run]}
                comment: {type: string, maxLength: 2000}
      responses:
        "200":
          description: The finding is recorded as the person's claim. `state` and `effect` stay as they were.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Action"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/claims:
    get:
      tags: [admin]
      operationId: claims
      summary: Read the claims and events in the ledger, sealed or not, oldest first (auditors and operators)
      parameters:
        - {name: deployment, in: query, description: "Another deployment that this instance serves.", schema: {type: string}}
        - {name: after, in: query, description: "The previous page's `after`.", schema: {type: string}}
        - {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 10000, default: 1000}}
      responses:
        "200":
          description: One page. It is empty at the end of the log.
          content:
            application/json:
              schema:
                type: object
                additionalProperties: false
                required: [claims, after]
                properties:
                  claims: {type: array, items: {anyOf: [{$ref: "#/components/schemas/Claim"}, {$ref: "#/components/schemas/Event"}]}}
                  after: {type: string}
        default: {$ref: "#/components/responses/Problem"}
  /v1/audit:
    get:
      tags: [admin]
      operationId: sealed
      summary: Read the sealed log as the lines of an export (auditors and operators)
      parameters:
        - {name: deployment, in: query, description: "Another deployment that this instance serves.", schema: {type: string}}
        - {name: from, in: query, description: "The previous page's `from`. Without it the page begins a new export.", schema: {type: string}}
        - {name: after, in: query, description: "The previous page's `after`.", schema: {type: string}}
        - {name: payloads, in: query, description: "Include the payloads that have not expired.", schema: {type: boolean, default: false}}
      responses:
        "200":
          description: One page.
          content:
            application/json:
              schema:
                type: object
                additionalProperties: false
                required: [lines, from, after, more, unsealed]
                properties:
                  lines: {type: string, description: "JSON Lines, or nothing. They end with a checkpoint unless there is more."}
                  from: {type: string}
                  after: {type: string}
                  more: {type: boolean, description: More is sealed already.}
                  end: {type: string, description: "The export's signed end, if there is no more."}
                  unsealed: {type: boolean, description: Claims wait to be sealed.}
                  checkpoint: {type: string, description: The latest signed checkpoint.}
        default: {$ref: "#/components/responses/Problem"}
  /v1/proxy:
    get:
      tags: [agents]
      operationId: proxySetup
      summary: What a program needs to use this listener as its HTTPS_PROXY
      description: |
        The listener also takes `CONNECT` and requests in absolute form, which OpenAPI cannot describe.
        They carry the agent's token as the password in `Proxy-Authorization`.
      responses:
        "200":
          description: The CA, and the URLs that the proxy serves.
          content:
            application/json:
              schema:
                type: object
                additionalProperties: false
                required: [ca, targets, max_wait_seconds]
                properties:
                  ca: {type: string, description: The certificate in PEM.}
                  max_wait_seconds: {type: number}
                  withhold: {type: array, items: {type: string}, description: The names of the environment variables in which the sidecar keeps secrets.}
                  targets:
                    type: array
                    items:
                      type: object
                      additionalProperties: false
                      required: [name, url]
                      properties:
                        name: {type: string}
                        url: {type: string}
        default: {$ref: "#/components/responses/Problem"}
  /v1/proxy/ca.pem:
    get:
      tags: [agents]
      operationId: proxyCA
      summary: The certificate of the proxy's CA
      responses:
        "200":
          description: It is limited to the hosts of HTTP targets.
          content:
            application/x-pem-file:
              schema: {type: string}
        default: {$ref: "#/components/responses/Problem"}
  /v1/pauses:
    get:
      tags: [admin]
      operationId: pauses
      summary: List the pauses in force
      responses:
        "200": {$ref: "#/components/responses/Pauses"}
        default: {$ref: "#/components/responses/Problem"}
    post:
      tags: [admin]
      operationId: pause
      summary: Stop an agent, a target or, with neither named, everything (operators)
      requestBody: {$ref: "#/components/requestBodies/Pause"}
      responses:
        "200": {$ref: "#/components/responses/Pauses"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/pauses/resume:
    post:
      tags: [admin]
      operationId: resume
      summary: End the pause with exactly this agent and target (operators)
      requestBody: {$ref: "#/components/requestBodies/Pause"}
      responses:
        "200": {$ref: "#/components/responses/Pauses"}
        default: {$ref: "#/components/responses/Problem"}
  /healthz:
    get:
      tags: [status]
      operationId: health
      summary: Whether the process is up
      security: []
      responses:
        "200":
          description: It is.
          content:
            text/plain:
              schema: {type: string}
  /readyz:
    get:
      tags: [status]
      operationId: ready
      summary: Whether actions can be taken, and under which policy
      security: []
      responses:
        "200": {$ref: "#/components/responses/Readiness"}
        "503": {$ref: "#/components/responses/Readiness"}
  /.well-known/jwks.json:
    get:
      tags: [status]
      operationId: keys
      summary: The keys that may sign envelopes
      security: []
      responses:
        "200":
          description: An RFC 7517 key set.
          content:
            application/json:
              schema:
                type: object
                required: [keys]
                properties:
                  keys: {type: array, items: {type: object, additionalProperties: {type: string}}}
components:
  securitySchemes:
    token: {type: http, scheme: bearer}
  parameters:
    Id: {name: id, in: path, required: true, schema: {type: string}}
    Wait:
      name: wait
      in: query
      description: How long to wait for people, such as `25s`. More than the sidecar's `times.max_wait` counts as that.
      schema: {type: string}
  requestBodies:
    Pause:
      required: true
      content:
        application/json:
          schema: {$ref: "#/components/schemas/Pause"}
    Proposal:
      required: true
      content:
        application/json:
          schema:
            type: object
            additionalProperties: false
            required: [task_id, target, arguments]
            properties:
              task_id: {type: string, minLength: 1, maxLength: 255}
              target: {type: string, description: The name of a configured target.}
              arguments:
                oneOf: [{$ref: "#/components/schemas/HTTPArguments"}, {$ref: "#/components/schemas/SSHArguments"}, {$ref: "#/components/schemas/MCPArguments"}]
              reason: {type: string, maxLength: 2000, description: Shown to approvers as unverified. Policy never sees it.}
              run: {$ref: "#/components/schemas/Run"}
  responses:
    Pauses:
      description: The pauses in force.
      content:
        application/json:
          schema:
            type: object
            additionalProperties: false
            required: [pauses]
            properties:
              pauses: {type: array, items: {$ref: "#/components/schemas/Pause"}}
    Over:
      description: The action is over; `state` says how it ended.
      content:
        application/json:
          schema: {$ref: "#/components/schemas/Action"}
    NotOver:
      description: The action is pending, approved or running.
      headers:
        Location: {schema: {type: string}}
      content:
        application/json:
          schema: {$ref: "#/components/schemas/Action"}
    Problem:
      description: The request was refused.
      headers:
        Retry-After:
          description: With 423, 429 and 503, the seconds after which the same request may succeed.
          schema: {type: integer, minimum: 1}
      content:
        application/problem+json:
          schema: {$ref: "#/components/schemas/Problem"}
    Readiness:
      description: The sidecar's state.
      content:
        application/json:
          schema:
            type: object
            additionalProperties: false
            required: [ready, policy_id]
            properties:
              ready: {type: boolean}
              reason: {type: string}
              policy_id: {type: string}
              policy_error: {type: string, description: Set while the policy on disk does not load. A person's token gets the details.}
              config_error: {type: string, description: The same for the config.}
  schemas:
    Pause:
      type: object
      additionalProperties: false
      properties:
        agent: {type: string}
        target: {type: string}
        deployment: {type: string, description: By default every deployment that the instance serves.}
        reason: {type: string, maxLength: 2000}
        by: {type: string, description: Set by the sidecar.}
        at: {$ref: "#/components/schemas/Time"}
    Digest: {type: string, pattern: "^sha256:[0-9a-f]{64}$"}
    Time: {type: string, format: date-time}
    Run: {type: string, enum: [on_approval, on_request], default: on_approval}
    State:
      type: string
      enum: [pending, approved, running, executed, unknown, failed, denied, expired, unclaimed, withdrawn, undeliverable, stale]
    HTTPArguments:
      type: object
      additionalProperties: false
      required: [method, path]
      properties:
        method: {type: string, example: POST}
        path: {type: string, description: "With its query, below the target's URL.", example: /v1/refunds}
        headers: {type: object, additionalProperties: {type: string}}
        body: {type: string}
        body_base64: {type: string, format: byte}
    HTTPResult:
      type: object
      additionalProperties: false
      required: [status, headers]
      properties:
        status: {type: integer}
        headers: {type: object, additionalProperties: {type: string}}
        body: {type: string}
        body_base64: {type: string, format: byte}
        truncated: {type: boolean, description: The body is longer than the stored copy.}
        incomplete: {type: string, description: Why the body broke off or was withheld.}
    MCPArguments:
      type: object
      additionalProperties: false
      required: [tool]
      properties:
        tool: {type: string, minLength: 1, description: The tool's name at its server.}
        json: {type: object, description: "The tool's arguments, sent as written. By default there are none."}
    MCPResult:
      type: object
      description: The tool's own result, or one in its place that says what the server answered.
      required: [content]
      properties:
        content: {type: array, items: {type: object}}
        structuredContent: {description: Numbers are as the server wrote them.}
        isError: {type: boolean}
        error: {description: The server's JSON-RPC error.}
        truncated: {type: boolean, description: "The tool ran, and its result was too large to keep."}
    SSHArguments:
      type: object
      additionalProperties: false
      required: [argv]
      properties:
        argv: {type: array, minItems: 1, items: {type: string}, description: The program and its exact arguments., example: [uname, -a]}
        stdin: {type: string}
        stdin_base64: {type: string, format: byte}
    SSHResult:
      type: object
      additionalProperties: false
      description: Each stream is text, or in base64 if it is not UTF-8.
      oneOf: [{required: [exit_code]}, {required: [signal]}]
      properties:
        exit_code: {type: integer, minimum: 0}
        signal: {type: string, example: KILL}
        stdout: {type: string}
        stdout_base64: {type: string, format: byte}
        stderr: {type: string}
        stderr_base64: {type: string, format: byte}
        truncated: {type: boolean, description: The output is longer than the stored copy.}
        incomplete: {type: string, description: Why the output may lack its end.}
    Action:
      type: object
      additionalProperties: false
      required: [id, state, effect, digest, action, run, created_at, next]
      properties:
        id: {type: string}
        state: {$ref: "#/components/schemas/State"}
        effect: {type: string, enum: [unobserved, confirmed, contradicted, unknown], description: What independent observation found. A target's answer is not an observation.}
        digest: {$ref: "#/components/schemas/Digest"}
        action: {type: object, description: "The digested document, in canonical form."}
        envelope: {type: string, description: "The approval as a compact JWS, once people have given it."}
        result:
          oneOf: [{$ref: "#/components/schemas/HTTPResult"}, {$ref: "#/components/schemas/SSHResult"}, {$ref: "#/components/schemas/MCPResult"}]
        run: {$ref: "#/components/schemas/Run"}
        reason: {type: string}
        created_at: {$ref: "#/components/schemas/Time"}
        deadline: {$ref: "#/components/schemas/Time"}
        cause:
          type: object
          additionalProperties: false
          required: [by]
          properties:
            by: {type: string, enum: [rule, person, agent, sidecar]}
            person: {type: string}
            reason: {type: string}
        reissued: {type: string, description: Why the action has a new digest.}
        may_have_run: {type: boolean, description: The ledger was restored and may have lost a run of this action.}
        checking: {type: boolean, description: The effect is being read back.}
        observation:
          type: object
          additionalProperties: false
          required: [effect, detail]
          properties:
            effect: {type: string}
            detail: {type: string}
            read: {type: string, description: "The id of the last read, which is an action itself."}
        unresolved: {type: boolean, description: Only a person can now say what it did.}
        resolution:
          type: object
          additionalProperties: false
          required: [person, finding]
          properties:
            person: {type: string}
            finding: {type: string, enum: [ran, did_not_run]}
            comment: {type: string}
        repeat: {type: string, enum: [same_key, joined, same_denial], description: Why the proposal made no new action.}
        next: {type: string, description: One sentence that says what to do now.}
        agent: {type: string, description: In lists.}
        target: {type: string, description: In lists.}
        headline: {type: string, description: In lists.}
        needs: {$ref: "#/components/schemas/Needs"}
        person: {type: string, description: "For people: the caller's name."}
        card: {$ref: "#/components/schemas/Card"}
        claims: {type: array, items: {$ref: "#/components/schemas/Claim"}, description: For people.}
    Card:
      type: object
      description: For people. Its text is as the agent wrote it, so escape it and make invisible characters visible.
      additionalProperties: false
      required: [id, digest, headline, status, agent, task, surface, target, fields]
      properties:
        id: {type: string}
        digest: {$ref: "#/components/schemas/Digest"}
        headline: {type: string}
        state: {$ref: "#/components/schemas/State"}
        effect: {type: string}
        checking: {type: boolean, description: The effect is being read back.}
        alert: {type: string, description: "News for the groups in `tell`, such as a contradicted effect."}
        tell: {type: array, items: {type: string}}
        open: {type: boolean, description: It takes votes.}
        unreadable: {type: boolean, description: "`fields` cannot show the action, which cannot run either."}
        status: {type: string}
        warnings: {type: array, items: {type: string}}
        agent: {type: string}
        task: {type: string}
        surface: {type: string}
        home: {type: string, description: "The replica that will run it, where the target is local to one."}
        target: {type: object}
        reason: {type: string}
        deadline: {$ref: "#/components/schemas/Time"}
        needs: {$ref: "#/components/schemas/Needs"}
        votes:
          type: array
          items:
            type: object
            required: [person, vote, groups, at, via]
            properties:
              person: {type: string}
              vote: {type: string, enum: [approve, deny]}
              comment: {type: string}
              groups: {type: array, items: {type: string}}
              at: {$ref: "#/components/schemas/Time"}
              via: {type: string}
        fields:
          type: array
          items:
            type: object
            required: [name, value]
            properties:
              name: {type: string}
              value: {type: string}
              derived: {type: boolean, description: "Another field again, in a form that is easier to read."}
    Needs:
      type: array
      items:
        type: object
        required: [group, quorum, reasons, eligible, approved]
        properties:
          group: {type: string}
          quorum: {type: integer}
          reasons: {type: array, items: {type: string}}
          excluded: {type: string, description: "The agent's owner, where they do not count."}
          eligible: {type: array, items: {type: string}}
          external: {type: string, description: A list kept elsewhere whose members are eligible too.}
          approved: {type: array, items: {type: string}}
    Event:
      type: object
      description: A statement about the deployment, such as a new policy or a pause.
      additionalProperties: false
      required: [v, kind, at]
      properties:
        v: {type: integer}
        kind: {type: string}
        at: {$ref: "#/components/schemas/Time"}
        by: {type: string}
        detail: {type: string}
        data: {type: object}
    Claim:
      type: object
      description: In the audit log a claim also has `v`, `id`, `digest` and its evidence.
      additionalProperties: false
      required: [kind, at, result]
      properties:
        kind: {type: string, enum: [decision, vote, match, attempt, outcome, observation, resolution, body]}
        at: {$ref: "#/components/schemas/Time"}
        result: {type: string}
        by: {type: string}
        detail: {type: string}
        v: {type: integer}
        id: {type: string}
        digest: {$ref: "#/components/schemas/Digest"}
        action: {type: object}
        reason: {type: string}
        token: {type: string}
        eligible: {type: array, items: {type: object}}
        body:
          type: object
          properties:
            length: {type: integer}
            sha256: {type: string}
    Problem:
      type: object
      additionalProperties: false
      required: [title, status, code, detail, next]
      properties:
        title: {type: string}
        status: {type: integer}
        code:
          type: string
          enum:
            - invalid_request
            - invalid_arguments
            - unknown_target
            - too_large
            - unauthenticated
            - forbidden
            - not_found
            - method_not_allowed
            - idempotency_conflict
            - drift
            - already_used
            - not_runnable
            - not_pending
            - digest_mismatch
            - already_voted
            - not_unresolved
            - too_many_open
            - too_many_requests
            - overloaded
            - disk_full
            - paused
            - not_started
            - unavailable
            - internal
        detail: {type: string}
        next: {type: string}
        id: {type: string}
        state: {$ref: "#/components/schemas/State"}
        fields: {type: array, items: {type: string}, description: What drifted.}
