package source

import (
	"bufio"
	"io"
	"net/http"
	"regexp"
	"strings"
)

var errSignInPage = fail(refused|denied, "the server answered with a sign-in page; check the credentials, and that the URL is not that of a web page")

var signInWords = regexp.MustCompile(`(?i)sign.?in|log.?in|password`)

// isSignInPage reports whether a server shows a web page in place of an answer because it wants a login.
// The content decides what is a page, since servers label other files so. The body can still be read whole.
func isSignInPage(resp *http.Response) bool {
	if resp.StatusCode/100 != 2 || !strings.Contains(resp.Header.Get("Content-Type"), "html") {
		return false
	}
	body := bufio.NewReaderSize(resp.Body, minProgress)
	resp.Body = struct {
		io.Reader
		io.Closer
	}{body, resp.Body}
	start, _ := body.Peek(minProgress) // An error comes again to whoever reads on.
	if kind := http.DetectContentType(withoutBOM(start)); !strings.HasPrefix(kind, "text/html") && !strings.HasPrefix(kind, "text/xml") {
		return false
	}
	first := firstRequest(resp.Request)
	return resp.StatusCode == http.StatusNonAuthoritativeInfo || first.Header.Get("Authorization") != "" ||
		first.URL.Path != resp.Request.URL.Path || signInWords.Match(start)
}
