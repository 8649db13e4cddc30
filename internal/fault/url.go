package fault

import (
	"regexp"
	"strings"
)

var (
	// A user's name alone is no secret, except over HTTP, where it is how tokens are written. The last
	// form is a password with an unescaped slash, which cannot be a port.
	urlLogin = regexp.MustCompile(`(?i)(https?://)[^\s"/]+@|(://)[^\s"/:]*:[^\s"/]*@|(://)[^\s"/:@\[]+:\d*[^\s"/\d$,][^\s",]*@`)
	urlQuery = regexp.MustCompile(`(://[^\s"?]*\?)([^\s"]*[^\s"':,.)])`)
)

// HideLogins replaces the logins and all query values of the URLs in a text.
func HideLogins(text string) string { return HideInURLs(text, func(string) bool { return true }) }

// HideInURLs replaces the logins of the URLs in a text, and the values of the query parameters that
// isSecret picks by name. A parameter that is only a value has the name "".
func HideInURLs(text string, isSecret func(parameter string) bool) string {
	if !strings.Contains(text, "://") {
		return text
	}
	return urlQuery.ReplaceAllStringFunc(urlLogin.ReplaceAllString(text, "$1$2$3***@"), func(address string) string {
		base, query, _ := strings.Cut(address, "?")
		parameters := strings.Split(query, "&")
		for i, parameter := range parameters {
			switch name, value, named := strings.Cut(parameter, "="); {
			case value != "" && isSecret(name):
				parameters[i] = name + "=***"
			case !named && name != "" && isSecret(""):
				parameters[i] = "***"
			}
		}
		return base + "?" + strings.Join(parameters, "&")
	})
}
