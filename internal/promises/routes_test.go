package promises

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/stretchr/testify/require"
)

// roles are in order: each may do all that those before it may.
var roles = []string{"none", "read", "cancel", "send", "admin"}

// openAPI returns the description of the routes. The tests of package api hold
// the router, its roles and every exchange to it.
func openAPI(t *testing.T) string {
	text, err := os.ReadFile("../api/openapi.yaml")
	require.NoError(t, err)
	return string(text)
}

func TestReleasedRoutes(t *testing.T) {
	today := listRoutes(t, openAPI(t), nil)
	releases.Hold(t, "routes.txt", func(List) List { return today })
}

func listRoutes(t *testing.T, text string, _ List) List {
	doc, err := openapi3.NewLoader().LoadFromData([]byte(text))
	require.NoError(t, err)
	list := List{}
	for path, item := range doc.Paths.Map() {
		for method, operation := range item.Operations() {
			route := method + " " + path
			least := slices.Index(roles, fmt.Sprint(operation.Extensions["x-role"]))
			require.GreaterOrEqual(t, least, 0, "the role of %s", route)
			for _, role := range roles[least:] {
				list[route+" is open to the role "+role] = ""
			}
			addRequest(list, route, operation)
			for status, response := range operation.Responses.Map() {
				addContent(list, route+" answer "+status, response.Value.Content, addAlwaysThere)
			}
		}
	}
	return list
}

func addRequest(list List, route string, operation *openapi3.Operation) {
	var needed []string
	for _, parameter := range operation.Parameters {
		p := parameter.Value
		addSchema(list, route+" "+p.In+" "+p.Name, p.Schema.Value, addNeeds)
		if p.Required {
			needed = append(needed, p.Name)
		}
	}
	if body := operation.RequestBody; body != nil {
		addContent(list, route+" body", body.Value.Content, addNeeds)
		if body.Value.Required {
			needed = append(needed, "body")
		}
	}
	addNeeds(list, route, needed)
}

// addRequired lists an object's required fields, which mean one thing in a
// request and another in an answer.
type addRequired func(list List, path string, fields []string)

func addNeeds(list List, path string, fields []string) {
	list[path+Needs] = strings.Join(fields, " ")
}

func addAlwaysThere(list List, path string, fields []string) {
	for _, field := range fields {
		list[path+"."+field+" is always there"] = ""
	}
}

func addContent(list List, path string, content openapi3.Content, required addRequired) {
	list[path] = ""
	for mediaType, media := range content {
		list[path+" as "+mediaType] = ""
		addSchema(list, path+" $", media.Schema.Value, required)
	}
}

func addSchema(list List, path string, s *openapi3.Schema, required addRequired) {
	if s.Type != nil {
		list[path] = strings.TrimSpace(strings.Join(s.Type.Slice(), " ") + " " + s.Format)
	}
	if s.Default != nil {
		list[path+" by default"] = fmt.Sprint(s.Default)
	}
	for _, value := range s.Enum {
		list[fmt.Sprint(path, " may be ", value)] = ""
	}
	for _, part := range s.AllOf {
		addSchema(list, path, part.Value, required)
	}
	for _, element := range []*openapi3.SchemaRef{s.Items, s.AdditionalProperties.Schema} {
		if element != nil {
			addSchema(list, path+"[]", element.Value, required)
		}
	}
	for name, field := range s.Properties {
		addSchema(list, path+"."+name, field.Value, required)
	}
	if len(s.Properties) > 0 {
		required(list, path, s.Required)
	}
}

const sampleRoutes = `
openapi: 3.0.3
paths:
  /v1/cancel:
    post:
      x-role: cancel
      parameters:
        - {name: limit, in: query, schema: {type: integer, default: 100}}
      requestBody:
        content:
          application/json:
            schema: {type: object, required: [topic], properties: {topic: {type: string}, key: {type: string}}}
      responses:
        "200":
          content:
            application/json:
              schema: {type: object, required: [outcome], properties: {outcome: {type: string, enum: [cancelled, unknown]}, count: {type: integer}}}
`

func TestEachBreakOfARouteIsCaught(t *testing.T) {
	tryChanges(t, sampleRoutes, listRoutes, []change{
		{"a path changes", "/v1/", "/v2/", "POST /v1/cancel answer 200: it is gone"},
		{"a method changes", "post:", "put:", "POST /v1/cancel answer 200: it is gone"},
		{"a higher role is needed", "x-role: cancel", "x-role: admin", "POST /v1/cancel is open to the role cancel: it is gone"},
		{"a parameter goes", "name: limit", "name: most", "POST /v1/cancel query limit: it is gone"},
		{"a default changes", "default: 100", "default: 10", "POST /v1/cancel query limit by default: it was"},
		{"a parameter is now needed", "in: query", "in: query, required: true", "POST /v1/cancel needs: it was"},
		{"a request's field goes", "key:", "keys:", "POST /v1/cancel body $.key: it is gone"},
		{"a request's field is now needed", "[topic]", "[topic, key]", "POST /v1/cancel body $ needs: it was"},
		{"an answer's field changes type", "count: {type: integer}", "count: {type: string}", "POST /v1/cancel answer 200 $.count: it was"},
		{"an answer's field may be left out", "[outcome]", "[]", "POST /v1/cancel answer 200 $.outcome is always there: it is gone"},
		{"a value is renamed", "cancelled", "canceled", "POST /v1/cancel answer 200 $.outcome may be cancelled: it is gone"},

		{"a lower role will do", "x-role: cancel", "x-role: read", ""},
		{"a request needs less", "[topic]", "[]", ""},
		{"fields are added", "properties: {", "properties: {more: {type: string}, ", ""},
	})
}
