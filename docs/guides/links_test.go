package guides

import (
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/keelson-dev/keelson/internal/lazy"
	"github.com/keelson-dev/keelson/internal/must"
)

var (
	linkTarget  = lazy.Regexp(`\]\(([^)\s]+)[^)]*\)|^\[[^\]]+\]: +(\S+)`)
	headingLine = lazy.Regexp(`^#{1,6} +(.*)`)
	notInAnchor = lazy.Regexp(`[^\pL\pN _-]`)
)

func TestEveryRelativeLinkHasItsTarget(t *testing.T) {
	must.Succeed(t, filepath.WalkDir(filepath.Join("..", ".."), func(page string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.Name() == ".git" && entry.IsDir():
			return filepath.SkipDir
		case filepath.Ext(page) != ".md":
			return nil
		}
		for i, line := range proseLines(page) {
			for _, match := range linkTarget().FindAllStringSubmatch(codeSpan().ReplaceAllString(line, "code"), -1) {
				if err := checkLink(page, match[1]+match[2]); err != nil {
					t.Errorf("%s:%d: %v", strings.TrimPrefix(page, "../../"), i+1, err)
				}
			}
		}
		return nil
	}))
}

func checkLink(page, link string) error {
	target, err := url.Parse(link)
	if err != nil || target.IsAbs() {
		return err
	}
	if target.Path != "" {
		page = filepath.Join(filepath.Dir(page), target.Path)
	}
	if _, err := os.Stat(page); err != nil {
		return fmt.Errorf("%s: no such file", link)
	}
	if target.Fragment != "" && filepath.Ext(page) == ".md" && !anchorsOf(page)[target.Fragment] {
		return fmt.Errorf("%s: no such heading", link)
	}
	return nil
}

// proseLines returns a page's lines, with those of fenced blocks emptied.
func proseLines(page string) []string {
	lines, fenced := strings.Split(string(must.Get(os.ReadFile(page))), "\n"), false
	for i, line := range lines {
		if strings.HasPrefix(strings.TrimSpace(line), "```") {
			fenced = !fenced
		}
		if fenced {
			lines[i] = ""
		}
	}
	return lines
}

// anchorsOf names a page's headings as GitHub does, which numbers repeated ones.
func anchorsOf(page string) map[string]bool {
	anchors := map[string]bool{}
	for _, line := range proseLines(page) {
		heading := headingLine().FindStringSubmatch(line)
		if heading == nil {
			continue
		}
		text := notInAnchor().ReplaceAllString(linkTarget().ReplaceAllString(heading[1], ""), "")
		name := strings.ReplaceAll(strings.ToLower(strings.TrimSpace(text)), " ", "-")
		anchor := name
		for n := 1; anchors[anchor]; n++ {
			anchor = fmt.Sprint(name, "-", n)
		}
		anchors[anchor] = true
	}
	return anchors
}
