openapi: 3.0.3
info:
  title: tarry
  version: "1"
  description: |
    Cancel, reschedule and look up the delayed messages that tarry holds. Any instance answers for any
    shard, and every request may be repeated. `x-role` is the least role that a route needs.

    A **topic** is `orders`, `tenant/namespace/orders` or a full name, of a whole topic or of one partition.
    An **ID** is as any client prints or serialises it. A **time** is RFC 3339 with a zone, Unix seconds or
    milliseconds, `now`, or a span from now such as `+30m`. A body has at most 4 MiB.
security:
  - token: []
  - {} # on loopback, if the sidecar has no tokens
paths:
  /v1/cancel:
    post:
      operationId: cancel
      summary: Cancel messages by ID or key
      description: At most 10,000 IDs and keys in all. If one is bad, nothing is cancelled. "cancelled" is durable.
      x-role: cancel
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [topic]
              properties:
                topic: {type: string, example: orders}
                ids: {type: array, maxItems: 10000, items: {type: string, example: "18:0:-1"}}
                keys: {type: array, maxItems: 10000, items: {type: string, minLength: 1}}
      responses:
        "200":
          description: A result for each ID and then each key, in order.
          content:
            application/json:
              schema:
                type: object
                additionalProperties: false
                required: [results]
                properties:
                  results: {type: array, items: {$ref: "#/components/schemas/Result"}}
        default: {$ref: "#/components/responses/Error"}
  /v1/reschedule:
    post:
      operationId: reschedule
      summary: Give a message a new due time
      x-role: cancel
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [topic, id]
              properties:
                topic: {type: string}
                id: {type: string}
                at: {type: string, description: A time. Give either this or `after`.}
                after: {type: string, description: A duration from now., example: 2h}
      responses:
        "200":
          description: The outcome.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Result"}
        default: {$ref: "#/components/responses/Error"}
  /v1/message:
    get:
      operationId: get
      summary: Trace a message
      x-role: read
      parameters:
        - $ref: "#/components/parameters/topic"
        - {name: id, in: query, required: true, schema: {type: string}}
        - {name: payload, in: query, description: Needs the admin role., schema: {type: boolean}}
      responses:
        "200":
          description: What is known, which may be only that the state is unknown.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Message"}
        default: {$ref: "#/components/responses/Error"}
  /v1/messages:
    get:
      operationId: list
      summary: List waiting messages by due time, then ID
      x-role: read
      parameters:
        - $ref: "#/components/parameters/topic"
        - {name: from, in: query, description: Due at or after this time., schema: {type: string}}
        - {name: before, in: query, description: Due before this time., schema: {type: string}}
        - {name: page, in: query, description: An earlier page's `next`. It keeps that page's range., schema: {type: string}}
        - {name: limit, in: query, description: 0 is the default., schema: {type: integer, minimum: 0, maximum: 1000, default: 100}}
      responses:
        "200":
          description: One page.
          content:
            application/json:
              schema:
                type: object
                additionalProperties: false
                required: [messages]
                properties:
                  messages: {type: array, items: {$ref: "#/components/schemas/Message"}}
                  next: {type: string, description: Absent on the last page.}
        default: {$ref: "#/components/responses/Error"}
  /v1/purge:
    post:
      operationId: purge
      summary: Cancel every waiting message in a range of due times
      x-role: admin
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [topic]
              properties:
                topic: {type: string}
                from: {type: string, description: Due at or after this time.}
                before: {type: string, description: Due before this time.}
                dry_run: {type: boolean}
      responses:
        "200":
          description: How many were cancelled, or would be.
          content:
            application/json:
              schema:
                type: object
                additionalProperties: false
                required: [topic, count, dry_run]
                properties:
                  topic: {type: string}
                  from: {type: string, format: date-time}
                  before: {type: string, format: date-time}
                  count: {type: integer}
                  dry_run: {type: boolean}
        default: {$ref: "#/components/responses/Error"}
  /v1/adopt:
    post:
      operationId: adopt
      summary: Start taking over a topic's backlog, or ask how far that is
      description: Repeat it until `done`. A dry run only counts, and answers when it has finished.
      x-role: admin
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [topic]
              properties:
                topic: {type: string}
                dry_run: {type: boolean}
                rate: {type: integer, minimum: 0, default: 10000, description: "Entries to read a second, of each partition."}
      responses:
        "200": {$ref: "#/components/responses/Progress"}
        default: {$ref: "#/components/responses/Error"}
  /v1/drain:
    post:
      operationId: drain
      summary: Start handing a topic's messages back to the broker, or ask how far that is
      description: Repeat it until `done`. The topic is then not served until it is adopted.
      x-role: admin
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [topic]
              properties:
                topic: {type: string}
                force: {type: boolean, description: "Go on though Exclusive and Failover subscriptions, and readers, would get messages early."}
      responses:
        "200": {$ref: "#/components/responses/Progress"}
        default: {$ref: "#/components/responses/Error"}
  /v1/status:
    get:
      operationId: status
      summary: Show the instances, shards, levels, buckets and topics
      x-role: read
      parameters:
        - {name: local, in: query, description: Only this instance's shards., schema: {type: boolean}}
      responses:
        "200":
          description: Version, readiness, clock and gateway are those of the instance that was asked.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Status"}
        default: {$ref: "#/components/responses/Error"}
  /v1/partitions:
    get:
      operationId: partitions
      summary: Name a topic's partitions that are chosen or still hold messages
      x-role: read
      parameters:
        - $ref: "#/components/parameters/topic"
      responses:
        "200":
          description: Full names.
          content:
            application/json:
              schema:
                type: object
                additionalProperties: false
                required: [partitions]
                properties:
                  partitions: {type: array, items: {type: string}}
        default: {$ref: "#/components/responses/Error"}
  /v1/doctor:
    get:
      operationId: doctor
      summary: Check the cluster with this instance's settings, and change nothing
      x-role: admin
      responses:
        "200":
          description: The findings, and the worst severity among them.
          content:
            application/json:
              schema:
                type: object
                additionalProperties: false
                required: [severity, findings]
                properties:
                  severity: {$ref: "#/components/schemas/Severity"}
                  findings:
                    type: array
                    items:
                      type: object
                      additionalProperties: false
                      required: [check, severity, message]
                      properties:
                        check: {type: string}
                        severity: {$ref: "#/components/schemas/Severity"}
                        subject: {type: string}
                        message: {type: string}
                        remedy: {type: string}
        default: {$ref: "#/components/responses/Error"}
  /metrics:
    get:
      operationId: metrics
      summary: This instance's Prometheus metrics
      x-role: read
      responses:
        "200": {$ref: "#/components/responses/Text"}
        default: {$ref: "#/components/responses/Error"}
  /healthz:
    get:
      operationId: health
      summary: Whether the process is alive
      x-role: none
      security: []
      responses:
        "200": {$ref: "#/components/responses/Text"}
  /readyz:
    get:
      operationId: ready
      summary: Whether every shard has an owner, and this instance's taps are attached
      x-role: none
      security: []
      responses:
        "200": {$ref: "#/components/responses/Text"}
        "503": {$ref: "#/components/responses/Text"}
  /:
    get:
      operationId: page
      summary: The web page
      x-role: none
      security: []
      responses:
        "200": {description: HTML.}
  /page/{file}:
    get:
      operationId: pageFile
      summary: The page's scripts, styles and icon
      x-role: none
      security: []
      parameters:
        - {name: file, in: path, required: true, schema: {type: string}}
      responses:
        "200": {description: The file.}
        "404": {$ref: "#/components/responses/Text"}
  /openapi.yaml:
    get:
      operationId: openapi
      summary: This file
      x-role: none
      security: []
      responses:
        "200": {description: YAML.}
  /debug/pprof/{profile}:
    get:
      operationId: profile
      summary: A Go profile, if the sidecar runs with --pprof
      x-role: admin
      parameters:
        - {name: profile, in: path, required: true, schema: {type: string, example: heap}}
        - {name: seconds, in: query, schema: {type: integer}}
      responses:
        "200": {description: As net/http/pprof gives it.}
        "404": {$ref: "#/components/responses/Text"}
        default: {$ref: "#/components/responses/Error"}
components:
  securitySchemes:
    token: {type: http, scheme: bearer}
  parameters:
    topic: {name: topic, in: query, required: true, schema: {type: string}}
  responses:
    Text:
      description: Plain text.
      content:
        text/plain:
          schema: {type: string}
    Error:
      description: |
        400 invalid; 401 unauthorized; 403 forbidden; 404 not_served; 413 too_large.
        503 rebuilding, no_owner or unavailable: part may have been done, so ask again.
      content:
        application/json:
          schema:
            type: object
            additionalProperties: false
            required: [code, error]
            properties:
              code: {type: string, enum: [invalid, unauthorized, forbidden, not_served, too_large, rebuilding, no_owner, unavailable]}
              error: {type: string, description: "The cause, for people."}
    Progress:
      description: Summed over the topic's partitions.
      content:
        application/json:
          schema:
            type: object
            additionalProperties: false
            required: [done, read, filed, remaining]
            properties:
              done: {type: boolean}
              read: {type: integer, description: Entries that an adoption has read.}
              filed: {type: integer, description: Messages that an adoption has filed.}
              remaining: {type: integer, description: Messages that a drain still holds.}
              problems: {type: array, items: {type: string}, description: "What holds it up just now, and the partitions that are left out."}
  schemas:
    Severity: {type: string, enum: [ok, note, unknown, warning, error]}
    Counts: {type: object, additionalProperties: {type: integer}}
    Result:
      type: object
      additionalProperties: false
      required: [outcome]
      properties:
        id: {type: string, description: As it was given.}
        key: {type: string}
        outcome: {type: string, enum: [cancelled, rescheduled, too_late, unknown, not_served, rebuilding]}
        cancelled: {type: integer, description: How many of a key's messages are cancelled.}
        too_late: {type: integer, description: For how many of a key's messages it was too late.}
        batched: {type: integer, description: "How many of a key's messages go on waiting, since they are in a batch."}
        due: {type: string, format: date-time, description: A rescheduled message's new due time.}
        detail: {type: string, description: What "rebuilding" waits for or what a key's "cancelled" leaves out.}
    Message:
      type: object
      additionalProperties: false
      required: [topic, id, state]
      properties:
        topic: {type: string, description: The partition.}
        id: {type: string, description: "ledger:entry:partition, and :batch for one of a batch."}
        state: {type: string, enum: [waiting, cancelled, rewritten, expired, left_to_broker, unknown, not_served, rebuilding]}
        due: {type: string, format: date-time}
        rescheduled: {type: integer, description: How often.}
        bucket: {type: string}
        key: {type: string}
        properties: {type: object, additionalProperties: {type: string}}
        payload: {type: string, format: byte, description: "As it was sent, so perhaps compressed or encrypted."}
        copy_topic: {type: string}
        copy_id: {type: string}
        detail: {type: string, description: What "rebuilding" waits for.}
    Status:
      type: object
      additionalProperties: false
      required: [version, instance, now, ready, waiting, shards, levels, buckets, topics]
      properties:
        version: {type: string}
        instance: {type: string}
        now: {type: string, format: date-time, description: By the brokers' clock.}
        ready: {type: boolean}
        not_ready: {type: string}
        partial: {type: boolean, description: The figures of some shard are missing.}
        clock_skew_seconds: {type: number}
        waiting: {type: integer}
        cascaded_total: {type: integer}
        settings_differ: {type: array, items: {type: string}, description: "Instances whose topics, routes or rules differ from those of the one asked."}
        published_cancels_skipped_total: {type: integer, description: Published cancels that could not be read.}
        published_cancels_set_aside: {type: integer, description: Topics whose published cancels cannot be applied yet.}
        inbox_damaged_blocks_total: {type: integer, description: Blocks of gateways' sends that could not be read.}
        instances: {type: array, items: {$ref: "#/components/schemas/Instance"}}
        shards: {type: array, items: {$ref: "#/components/schemas/Shard"}}
        levels: {type: array, items: {$ref: "#/components/schemas/Level"}}
        buckets: {type: array, items: {$ref: "#/components/schemas/Bucket"}}
        topics: {type: array, items: {$ref: "#/components/schemas/Topic"}}
        gateway:
          description: The gateway's metrics, by their names after `tarry_gateway_`.
          allOf: [{$ref: "#/components/schemas/Counts"}]
    Instance:
      type: object
      additionalProperties: false
      required: [id, url, started, shards]
      properties:
        id: {type: string}
        url: {type: string}
        started: {type: string, format: date-time}
        shards: {type: array, items: {type: integer}, description: Empty for a standby.}
        problem: {type: string, description: "Why it is not ready, or could not be asked."}
    Shard:
      type: object
      additionalProperties: false
      required: [shard, owner, owned]
      properties:
        shard: {type: integer}
        owner: {type: string, description: Empty if it has none.}
        owned: {type: boolean, description: By the instance that was asked.}
        warm: {type: boolean, description: "Set if that instance would take it over, and has its look-ups ready."}
        inbox:
          description: Given if the shard has one, and so is of format 2.
          type: object
          additionalProperties: false
          properties:
            lag_seconds: {type: number, description: How long the oldest send that is not yet filed has waited.}
    Level:
      type: object
      additionalProperties: false
      required: [level, buckets, waiting]
      properties:
        level: {type: string, description: "A bucket's width, or `held` for messages that are due but cannot be written yet."}
        buckets: {type: integer}
        waiting: {type: integer}
    Bucket:
      type: object
      additionalProperties: false
      required: [name, shard, level, start, end, waiting, ripe, damaged]
      properties:
        name: {type: string}
        shard: {type: integer}
        level: {type: string}
        start: {type: string, format: date-time}
        end: {type: string, format: date-time}
        waiting: {type: integer}
        ripe: {type: boolean}
        damaged: {type: boolean}
    Topic:
      description: One partition. Totals count from its owner's start.
      type: object
      additionalProperties: false
      required: [topic, shard, state, waiting]
      properties:
        topic: {type: string}
        shard: {type: integer}
        state: {type: string, description: "served, routed, idle, declined, starting, missing, retired, draining or drained."}
        intake: {type: string, description: "tap, gateway or both."}
        timing: {type: string, description: "broker or exact."}
        max_waiting: {type: integer, description: Where gateways refuse more.}
        reason: {type: string}
        detail: {type: string}
        blocked: {type: string, description: Why copies cannot be written just now.}
        subscriptions: {type: object, additionalProperties: {type: string}, description: Their types.}
        waiting: {type: integer}
        waiting_by_level: {$ref: "#/components/schemas/Counts"}
        overdue: {type: integer}
        oldest_overdue_seconds: {type: number}
        tap_lag: {type: integer}
        holes: {type: integer}
        filed_total: {type: integer}
        rewritten_total: {type: integer}
        cancelled_total: {type: integer}
        expired_total: {type: integer}
        malformed_total: {type: integer}
        unloads_total: {type: integer}
        unheeded_acks_total: {type: integer, description: Acknowledgements by a stored ID that stopped no delivery.}
        left_total: {$ref: "#/components/schemas/Counts"}
