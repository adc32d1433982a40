openapi: 3.1.0
info:
  title: dnssource
  version: 0.2.0
  description: The tags name the listeners that have each route. Later releases may add fields to any reply.
  license: {name: Apache-2.0, identifier: Apache-2.0}
servers:
  - url: http://127.0.0.1:8888
paths:
  /:
    get:
      operationId: negotiate
      tags: [webhook]
      summary: The domain filter
      responses:
        "200":
          description: Lists or regular expressions, never both
          content:
            application/external.dns.webhook+json;version=1:
              schema:
                type: object
                properties:
                  include: {$ref: "#/components/schemas/Strings"}
                  exclude: {$ref: "#/components/schemas/Strings"}
                  regexInclude: {type: string}
                  regexExclude: {type: string}
        "502": {$ref: "#/components/responses/Error"}
  /records:
    get:
      operationId: getRecords
      tags: [webhook, status]
      summary: What DNS holds now
      responses:
        "200": {$ref: "#/components/responses/Records"}
        "502": {$ref: "#/components/responses/Error"}
        "503": {$ref: "#/components/responses/Error"}
    post:
      operationId: applyChanges
      tags: [webhook]
      summary: Apply external-dns's changes
      requestBody:
        required: true
        content:
          application/json: &changes
            schema:
              type: object
              description: The capitalised keys are those of external-dns up to v0.16.
              properties:
                create: &sent {$ref: "#/components/schemas/SentEndpoints"}
                updateOld: *sent
                updateNew: *sent
                delete: *sent
                Create: *sent
                UpdateOld: *sent
                UpdateNew: *sent
                Delete: *sent
          application/external.dns.webhook+json;version=1: *changes
      responses:
        "204": {description: Stored or applied}
        "400": &error {$ref: "#/components/responses/Error"}
        "403": *error
        "500": *error
        "502": *error
        "503": *error
        "507": *error
  /adjustendpoints:
    post:
      operationId: adjustEndpoints
      tags: [webhook]
      summary: What DNS should hold
      requestBody:
        required: true
        content:
          application/json: {schema: *sent}
          application/external.dns.webhook+json;version=1: {schema: *sent}
      responses:
        "200": {$ref: "#/components/responses/Records"}
        "400": *error
        "403": *error
        "502": *error
        "503": *error
        "507": *error
  /status:
    get:
      operationId: getStatus
      tags: [webhook, status]
      summary: The state of the instance
      responses:
        "200":
          description: The summary
          content:
            application/json: {schema: {$ref: "#/components/schemas/Status"}}
  /explain:
    get:
      operationId: explain
      tags: [webhook, status]
      summary: Why a name lists a node, or does not
      parameters:
        - name: subject
          in: query
          description: NAME, ADDRESS, node/NAME or service/NAMESPACE/NAME. Without it, the nodes in `cordon`.
          schema: {type: string}
          examples:
            name: {value: web.example.org}
            address: {value: 192.0.2.1}
            node: {value: node/node-4}
            service: {value: service/default/db}
        - name: cordon
          in: query
          description: The nodes whose cordon to suppose, all at once.
          schema: {type: array, items: {type: string}}
          example: [node-2]
        - {name: selector, in: query, description: A label selector for more such nodes., schema: {type: string}}
      responses:
        "200":
          description: The explanation
          content:
            application/json: {schema: {$ref: "#/components/schemas/Explanation"}}
        "404": *error
        "503": *error
  /plan:
    get:
      operationId: getPlan
      tags: [webhook, status]
      summary: Where DNS differs from what it should hold
      parameters:
        - name: all
          in: query
          description: With `true`, also what external-dns will never write, such as a type that it does not manage.
          schema: {type: string}
      responses:
        "200":
          description: The differences, against a new listing
          content:
            application/json: {schema: {$ref: "#/components/schemas/Plan"}}
        "502": *error
        "503": *error
  /nodes:
    get:
      operationId: getNodes
      tags: [webhook, status]
      summary: The nodes that a label selector picks. A bad one, or one that picks none, gives 404.
      parameters:
        - {name: selector, in: query, schema: {type: string}, example: topology.kubernetes.io/zone}
      responses:
        "200":
          description: Their names
          content:
            application/json:
              schema: {type: object, required: [nodes], properties: {nodes: {type: array, items: {type: string}}}}
        "404": *error
        "503": *error
  /drained/{node}:
    get:
      operationId: getDrain
      tags: [webhook, status]
      summary: Whether a node may be stopped
      parameters:
        - {name: node, in: path, required: true, schema: {type: string}, example: node-2}
        - name: address
          in: query
          description: The `addresses` and `hosts` of an earlier answer. With them, a node that is no longer known is still judged.
          schema: {type: array, items: {type: string}}
      responses:
        "200":
          description: The answer, drained or not
          content:
            application/json: {schema: {$ref: "#/components/schemas/Drain"}}
        "404": *error
        "503": *error
  /ui:
    get:
      operationId: getPage
      tags: [webhook, status]
      summary: The page. The routes below it are private.
      responses:
        "200":
          description: HTML
          content:
            text/html: {schema: {type: string}}
  /healthz:
    servers: &metrics
      - url: http://127.0.0.1:8080
    get:
      operationId: getHealth
      tags: [metrics]
      summary: Liveness
      responses:
        "200": &text {$ref: "#/components/responses/Text"}
  /readyz:
    servers: *metrics
    get:
      operationId: getReadiness
      tags: [metrics]
      summary: Whether the cluster has been read
      responses:
        "200": *text
        "503": *error
  /servingz:
    servers: *metrics
    get:
      operationId: getServing
      tags: [metrics]
      summary: Whether this replica should get traffic
      responses:
        "200": *text
        "503": *error
  /metrics:
    servers: *metrics
    get:
      operationId: getMetrics
      tags: [metrics]
      summary: Prometheus metrics
      responses:
        "200": *text
components:
  responses:
    Text:
      description: Text
      content:
        text/plain: {schema: {type: string}}
    Error:
      description: One line that names the cause
      content:
        text/plain: {schema: {type: string}}
    Records:
      description: Records
      content:
        application/json: &records
          schema: {type: array, items: {$ref: "#/components/schemas/Endpoint"}}
        application/external.dns.webhook+json;version=1: *records
  schemas:
    Strings: {type: array, items: {type: string}}
    Property:
      type: object
      properties:
        name: &string {type: string}
        value: *string
    Endpoint:
      type: object
      required: [dnsName, recordType, targets]
      properties:
        dnsName: *string
        recordType: *string
        targets: &strings {$ref: "#/components/schemas/Strings"}
        recordTTL: {type: integer, description: Seconds; absent where unset}
        setIdentifier: *string
        labels: {type: object, additionalProperties: *string}
        providerSpecific: {type: array, items: {$ref: "#/components/schemas/Property"}}
    SentEndpoints:
      description: As Go writes them, so anything may be absent or null.
      type: [array, "null"]
      items:
        type: object
        properties:
          dnsName: {type: [string, "null"]}
          recordType: {type: [string, "null"]}
          targets: {type: [array, "null"], items: *string}
          recordTTL: {type: [integer, "null"], minimum: -9223372036854775808, maximum: 9223372036854775807}
          setIdentifier: {type: [string, "null"]}
          labels: {type: [object, "null"], additionalProperties: *string}
          providerSpecific: {type: [array, "null"], items: {$ref: "#/components/schemas/Property"}}
    Problems:
      type: array
      items:
        type: object
        required: [resource, reason, message]
        properties: {resource: *string, reason: *string, message: *string}
    Causes:
      type: array
      items:
        type: object
        required: [mark, detail]
        properties:
          mark:
            enum:
              [Gone, NoEndpoint, NotReady, ProbeFailed, EndpointTerminating, Excluded, Unreachable, Leaving, Withheld,
               Cordoned, Rejoining]
          detail: *string
    Probes:
      type: array
      items:
        type: object
        required: [url, host, node, state, since, last]
        properties:
          url: *string
          host: {type: string, description: The Host header and SNI; empty for TCP}
          node: *string
          state: {enum: [unknown, passing, failing]}
          since: {type: string, description: RFC 3339; empty before the first attempt}
          last: {type: string, description: What came of the latest attempt}
    Status:
      type: object
      required:
        [version, ready, watches, backend, backendError, lastSync, pending, nodes, records, withheld, fallingBack, problems,
         dryRun, faults, holds]
      properties:
        version: *string
        ready: &boolean {type: boolean}
        watches:
          type: array
          items:
            type: object
            required: [resource, listed, objects, error]
            properties: {resource: *string, listed: *boolean, objects: &integer {type: integer}, error: *string}
        backend: {enum: [embedded, webhook, rfc2136]}
        backendError: *string
        lastSync: {type: string, description: RFC 3339; empty before the first}
        pending: *integer
        nodes: *integer
        records: *integer
        withheld:
          type: array
          items:
            type: object
            required: [reason, nodes]
            properties: {reason: *string, nodes: *strings}
        stillServed: *strings # those of `withheld` that a floor or a toleration keeps in some name
        fallingBack: *strings
        onSpares: *strings
        noAddress:
          description: The names that are asked for, and have no address to list.
          type: array
          items:
            type: object
            required: [name, resource, message]
            properties: {name: *string, resource: *string, message: *string}
        sites:
          description: Null without --peer
          type: [object, "null"]
          required: [name, serves, peers, failedOver, nothingToOffer]
          properties:
            name: {type: string, description: This site's}
            serves: {type: integer, description: How many names its members serve}
            peers:
              type: array
              items:
                type: object
                required: [name, address, contact, lastHeard, error, serves]
                properties:
                  name: *string
                  address: *string
                  contact: {enum: [awaited, heard, silent]}
                  lastHeard: {type: string, description: RFC 3339; empty before the first time}
                  error: {type: string, description: Why the latest fetch has failed}
                  serves: *integer
            failedOver: *strings
            nothingToOffer: *strings # the names that other sites serve, and this one could not
        lostANode: {type: integer, description: How many names withhold a node that would otherwise serve}
        probes:
          description: Null where no name has a probe.
          type: [object, "null"]
          required: [passing, failing, unknown, slowed, publishedInterval, otherInterval, ignoredIn, troubled]
          properties:
            passing: *integer
            failing: *integer
            unknown: *integer
            slowed: {type: boolean, description: The bound on the rate lengthens the intervals}
            publishedInterval: {type: number, description: Seconds between the attempts on a published member}
            otherInterval: {type: number}
            ignoredIn: {type: array, items: *string, description: The names in which most probes fail}
            troubled:
              description: The first 100 that fail, or that dnssource cannot make.
              $ref: "#/components/schemas/Probes"
        problems: {$ref: "#/components/schemas/Problems"}
        dryRun: *boolean
        faults: {$ref: "#/components/schemas/Strings", description: What `status --check` fails on}
        lease:
          description: Null without --lease
          oneOf:
            - {type: "null"}
            - type: object
              required: [name, holder, held, error]
              properties:
                name: *string
                holder: {type: string, description: Empty if this replica knows of none}
                held: {type: boolean, description: By this replica}
                error: *string
        holds:
          description: Null unless drains are held
          oneOf:
            - {type: "null"}
            - type: object
              required: [maxHold, held, outlasting, error]
              properties:
                maxHold: {type: number, description: Seconds}
                held:
                  type: array
                  items:
                    type: object
                    required: [node, name, reason, remaining]
                    properties: {node: *string, name: *string, reason: *string, remaining: *integer}
                outlasting: {$ref: "#/components/schemas/Strings", description: Names whose TTL and lag exceed maxHold or 90 s}
                error: *string
    Plan:
      type: object
      required: [dryRun, lastSync, changes, faults, omitted, problems]
      properties:
        dryRun: *boolean
        faults: {type: array, items: *string, description: What `dnssource plan --check` fails on}
        omitted: {type: integer, description: How many changes `all` would add}
        problems: {$ref: "#/components/schemas/Problems"}
        lastSync: {type: string, description: RFC 3339; empty before the first}
        changes: {$ref: "#/components/schemas/Differences"}
    Differences:
      type: array
      items:
        type: object
        required: [name, type, setIdentifier, resource, old, new, by, note, zones]
        properties:
          zones:
            type: array
            items: *string
            description: Where a write would go, if the backend has several zones. A pinned zone's ID, or their names
          name: *string
          type: *string
          setIdentifier: *string
          resource: *string
          old: &state
            type: [object, "null"]
            required: [targets, ttl, properties]
            properties:
              targets: *strings
              ttl: {type: integer, description: Seconds; 0 where unset}
              properties: {type: object, additionalProperties: *string}
          new: *state
          by: {enum: [push, sync, none], description: What would write it}
          note: {type: string, description: Why nothing would}
    Explanation:
      type: object
      required: [subject, notes, names, problems, causes, cordon, effects, differences]
      properties:
        subject: *string
        notes: *strings
        names: {type: array, items: {$ref: "#/components/schemas/Name"}}
        problems: {$ref: "#/components/schemas/Problems"}
        causes: {$ref: "#/components/schemas/Causes"}
        cordon: {type: string, description: "The nodes whose cordon is supposed, split by commas"}
        effects:
          type: array
          items:
            type: object
            required: [name, setIdentifier, removed, added, fallsBack]
            properties:
              name: *string
              setIdentifier: *string
              removed: *strings
              added: *strings
              fallsBack: *boolean
              onSpares: *boolean
              sites: *strings # that would serve the name, if they are others than now
        answers:
          description: With --peer, what comes of all sites' offers. The records in `names` are then this site's offer.
          type: array
          items: {$ref: "#/components/schemas/Answer"}
        troubles: {$ref: "#/components/schemas/Strings", description: "What is wrong with its names, each a sentence"}
        differences: {$ref: "#/components/schemas/Differences"}
    Answer:
      type: object
      required: [name, records, sites]
      properties:
        name: *string
        records: {type: array, items: {$ref: "#/components/schemas/Endpoint"}}
        sites:
          type: array
          items:
            type: object
            required: [site, own, state, lastHeard, priority, offered, served, members]
            properties:
              site: *string
              own: {type: boolean, description: "It is this site, whose members are in `names`"}
              state: {enum: [serving, standby, empty, silent]}
              lastHeard: {type: string, description: RFC 3339; empty for this site}
              priority: *integer
              offered: {type: integer, description: How many members it offers}
              served: {type: integer, description: How many of them are in the answer}
              members: {$ref: "#/components/schemas/Name/properties/members"}
    Name:
      description: Where a node is explained, `members` has only that node, and `sources` and `records` are empty.
      type: object
      required: [name, setIdentifier, sources, records, size, floor, cap, own, fallingBack, overruled, members]
      properties:
        name: *string
        setIdentifier: *string
        sources:
          type: array
          items:
            type: object
            required: [resource, origin]
            properties: {resource: *string, origin: *string}
        records: {type: array, items: {$ref: "#/components/schemas/Endpoint"}}
        size: {type: integer, description: How many members it has}
        floor: *integer
        cap: {type: integer, description: 0 for none}
        own: {type: boolean, description: A node's own name or an identity}
        fallingBack: *boolean
        onSpares: *boolean
        overruled: {type: boolean, description: Another record has this name}
        heldBy: {type: string, description: "Who has it then: a resource, external-dns or dnssource"}
        unprobed: {type: string, description: "That no probe checks it, and how to add one; or empty"}
        probesIgnored: {type: boolean, description: Most of its probes fail}
        members:
          type: array
          items:
            type: object
            required: [node, zone, addresses, verdict, causes]
            properties:
              node: {type: string, description: Empty for an address on no node}
              zone: *string
              addresses: *strings
              hosts: *strings # in place of `addresses`, where the name is a CNAME
              spare: *boolean
              probeIgnored: {type: boolean, description: "It fails its probe, but too many do to withhold it"}
              stillInDns: {type: boolean, description: "It is withheld, but DNS has not been seen without it"}
              verdict: {enum: [published, fallback, withheld, capped, spare, offered]}
              causes: {$ref: "#/components/schemas/Causes"}
              probes: {$ref: "#/components/schemas/Probes"}
    Drain:
      type: object
      required: [node, drained, holds, ttl, remaining, addresses]
      properties:
        node: *string
        drained: *boolean
        holds:
          type: array
          items:
            type: object
            required: [name, reason]
            properties: {name: *string, reason: *string}
        ttl: {type: integer, description: The longest TTL that matters to this node}
        remaining: {type: number, description: Seconds until no cache can have it}
        addresses: *strings
        hosts: *strings # by which a CNAME can lead to it
