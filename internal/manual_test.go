package internal_test

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"strings"
	"testing"
)

var (
	checkout = os.DirFS("..")

	codeBlock   = regexp.MustCompile("(?ms)^ *```.*?^ *```")
	heading     = regexp.MustCompile(`(?m)^#+ (.*)`)
	notInAnchor = regexp.MustCompile(`[^\w -]`)
	localLink   = regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]*))?\)`)
)

// prose returns a page without its blocks of code.
func prose(t *testing.T, page string) string {
	t.Helper()
	text, err := fs.ReadFile(checkout, page)
	if err != nil {
		t.Fatal(err)
	}
	return codeBlock.ReplaceAllString(string(text), "")
}

func pages(t *testing.T) []string {
	t.Helper()
	found, err := fs.Glob(checkout, "docs/*.md")
	if len(found) == 0 {
		t.Fatal("docs has no pages: ", err)
	}
	return found
}

// hasAnchor names headings as GitHub does.
func hasAnchor(text, anchor string) bool {
	for _, h := range heading.FindAllStringSubmatch(text, -1) {
		if strings.ReplaceAll(notInAnchor.ReplaceAllString(strings.ToLower(h[1]), ""), " ", "-") == anchor {
			return true
		}
	}
	return false
}

func TestEveryLinkLeadsSomewhere(t *testing.T) {
	for _, page := range append(pages(t), "README.md", "CONTRIBUTING.md", "bench/README.md") {
		for _, link := range localLink.FindAllStringSubmatch(prose(t, page), -1) {
			target, anchor := page, link[2]
			if link[1] != "" {
				target = path.Join(path.Dir(page), link[1])
			}
			if _, err := fs.Stat(checkout, target); err != nil {
				t.Errorf("%s: %v", page, err)
			} else if anchor != "" && !hasAnchor(prose(t, target), anchor) {
				t.Errorf("%s: %s has no heading #%s", page, target, anchor)
			}
		}
	}
}

func TestReadmeListsEveryPage(t *testing.T) {
	_, table, _ := strings.Cut(prose(t, "README.md"), "\n## Manual\n")
	for _, page := range pages(t) {
		if !strings.Contains(table, "("+page+")") {
			t.Errorf("the table in README.md lacks %s", page)
		}
	}
}

func TestArchitectureListsThePackagesInOrder(t *testing.T) {
	_, rest, _ := strings.Cut(prose(t, "docs/architecture.md"), "\n## Packages\n")
	section, _, _ := strings.Cut(rest, "\n## ")
	var listed []string
	for _, row := range regexp.MustCompile("(?m)^\\| (`[^|]*) \\|").FindAllStringSubmatch(section, -1) {
		listed = append(listed, strings.ReplaceAll(row[1], "`", ""))
	}
	if got, want := strings.Join(listed, ", "), strings.Join(layers[1:], ", "); got != want {
		t.Errorf("docs/architecture.md lists\n%s\nand layers has\n%s", got, want)
	}
}
