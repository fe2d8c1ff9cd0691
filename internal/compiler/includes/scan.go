package includes

import (
	"regexp"
	"strings"
	"sync"

	"github.com/hipbuild/hipbuild/internal/compiler/cmdline"
)

// Patterns are compiled on first use: a cache hit needs none.
var (
	headerLike       = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`<[\w./+-]+>|"[^"\\%]{1,200}"`) })
	adjacentLiterals = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`"\s*"`) })
	asmFile          = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^\s*\\?"([^"\\]+)\\?"`) })
)

func scan(source []byte) *facts {
	f, text := &facts{}, WithoutComments(source)
	for _, line := range linesOf(text) {
		switch line.Directive {
		case "include", "include_next", "import", "embed":
			header, literal := ParseHeader(line.Text)
			if f.includesByMacro = f.includesByMacro || !literal; literal {
				f.named = append(f.named, header)
			}
		case "if", "elif", "define":
			f.scanCondition(line)
		}
	}
	for _, macro := range []string{"__DATE__", "__TIME__"} {
		if strings.Contains(text, macro) {
			f.usesClock = macro
		}
	}
	if strings.Contains(text, "__TIMESTAMP__") {
		f.unrepeatable = "__TIMESTAMP__"
	}
	if strings.Contains(text, "asm") {
		// Adjacent literals may spell a directive that neither holds.
		joined := adjacentLiterals().ReplaceAllString(text, "")
		f.assemblesByMacro = strings.Count(joined, ".incbin")+strings.Count(joined, ".include") > strings.Count(text, ".incbin")+strings.Count(text, ".include")
	}
	f.assemblesByMacro = f.assemblesByMacro || strings.Count(text, "incbin") > strings.Count(text, ".incbin")
	for _, directive := range []string{".incbin", ".include"} {
		f.scanAssembly(text, directive)
	}
	return f
}

// scanDefines reads a command's macros, which can name headers and clocks as a file's can.
func scanDefines(command []string) *facts {
	var text strings.Builder
	for _, arg := range cmdline.GCC.Parse(command).Unwrap(cmdline.ToCompiler) {
		if arg.Name == "-D" {
			text.WriteString("#define " + strings.Replace(arg.Value, "=", " ", 1) + "\n")
		}
	}
	return scan([]byte(text.String()))
}

func (f *facts) scanCondition(line Line) {
	if strings.ContainsAny(line.Text, `<"`) {
		for _, match := range headerLike().FindAllString(line.Text, -1) {
			header, _ := ParseHeader(match)
			f.mentioned = append(f.mentioned, header)
		}
	}
	for _, test := range []string{"__has_include", "__has_embed"} {
		for _, after := range strings.Split(line.Text, test)[1:] {
			argument, called := strings.CutPrefix(strings.TrimSpace(strings.TrimPrefix(after, "_next")), "(")
			argument = strings.TrimSpace(argument)
			if header, literal := ParseHeader(argument); called && literal {
				f.named = append(f.named, header)
			} else if called || line.Directive == "define" {
				f.testsByMacro = true
			}
			if called && strings.HasPrefix(strings.TrimLeftFunc(argument, isWordRune), "(") {
				f.unrepeatable = "__has_include of a computed name"
			}
		}
	}
}

func (f *facts) scanAssembly(text, directive string) {
	parts := strings.Split(text, directive)
	for i, after := range parts[1:] {
		before := parts[i]
		isMember := before != "" && isWordRune(rune(before[len(before)-1])) && !strings.HasSuffix(before, `\n`) && !strings.HasSuffix(before, `\t`)
		if isMember || after != "" && isWordRune(rune(after[0])) {
			continue
		}
		if match := asmFile().FindStringSubmatch(after); match != nil {
			f.assembled = append(f.assembled, strings.Clone(match[1]))
		} else if directive == ".incbin" {
			f.assemblesByMacro = true
		}
	}
}
