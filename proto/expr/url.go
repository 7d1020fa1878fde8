package expr

import (
	"net/url"
	"regexp"
	"strings"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
)

var percentSign = regexp.MustCompile(`%([[:xdigit:]]{2})?`)

func escapeLonePercent(match string) string {
	if match == "%" {
		return "%25"
	}
	return match
}

// urlFunctions declares url.host, url.path and url.query. Each gives NULL if the URL lacks that part or cannot be read,
// because referrers and page addresses come from browsers, and a strange one is no reason to refuse an event.
func urlFunctions() []cel.EnvOption {
	text := types.StringType
	declare := func(name string, args []*types.Type, part func(u *url.URL, args []ref.Val) string) cel.EnvOption {
		return cel.Function(name, cel.Overload(name, args, text, cel.FunctionBinding(func(args ...ref.Val) ref.Val {
			address := strings.TrimSpace(string(args[0].(types.String)))
			u, err := url.Parse(address)
			if err != nil { // browsers pass on a % that starts no escape
				u, err = url.Parse(percentSign.ReplaceAllStringFunc(address, escapeLonePercent))
			}
			if err != nil {
				return null
			}
			if found := part(u, args[1:]); found != "" {
				return types.String(strings.ToValidUTF8(found, "\uFFFD"))
			}
			return null
		})))
	}
	return []cel.EnvOption{
		declare("url.host", []*types.Type{text}, func(u *url.URL, _ []ref.Val) string { return strings.ToLower(u.Hostname()) }),
		declare("url.path", []*types.Type{text}, func(u *url.URL, _ []ref.Val) string { return u.Path }),
		declare("url.query", []*types.Type{text, text}, func(u *url.URL, args []ref.Val) string {
			return u.Query().Get(string(args[0].(types.String)))
		}),
	}
}
