package limits

import (
	"go/ast"
	"go/constant"
	"go/parser"
	"go/token"
	"io/fs"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// A source is the product's code. Most limits are not exported, so they are read from it.
type source struct {
	files map[string][]*ast.File // by package
	// values has what is declared, as "package.name".
	values map[string]ast.Expr
}

func readSource(t *testing.T) *source {
	t.Helper()
	s := &source{map[string][]*ast.File{}, map[string]ast.Expr{}}
	for _, folder := range []string{"internal", "client", "mqttack"} {
		err := filepath.WalkDir(filepath.Join("../..", folder), func(path string, _ fs.DirEntry, err error) error {
			if err != nil || filepath.Ext(path) != ".go" || strings.HasSuffix(path, "_test.go") || strings.HasSuffix(path, ".pb.go") {
				return err
			}
			file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.SkipObjectResolution)
			if err == nil {
				s.add(file)
			}
			return err
		})
		if err != nil {
			t.Fatal(err)
		}
	}
	return s
}

func (s *source) add(file *ast.File) {
	pkg := file.Name.Name
	s.files[pkg] = append(s.files[pkg], file)
	ast.Inspect(file, func(node ast.Node) bool {
		if spec, ok := node.(*ast.ValueSpec); ok && len(spec.Names) == len(spec.Values) {
			for i, name := range spec.Names {
				s.values[pkg+"."+name.Name] = spec.Values[i]
			}
		}
		return true
	})
}

// name returns "package.name" for an expression in pkg that is only a name, or else "".
func name(pkg string, e ast.Expr) string {
	switch e := e.(type) {
	case *ast.Ident:
		return pkg + "." + e.Name
	case *ast.SelectorExpr:
		if other, ok := e.X.(*ast.Ident); ok {
			return other.Name + "." + e.Sel.Name
		}
	}
	return ""
}

var timeConstants = map[string]time.Duration{
	"time.Millisecond": time.Millisecond, "time.Second": time.Second, "time.Minute": time.Minute, "time.Hour": time.Hour,
}

// evaluate works out an expression in pkg. It may name a field of a variable, by its key or by
// its place. What it cannot work out is unknown.
func (s *source) evaluate(pkg string, e ast.Expr) constant.Value {
	if d, ok := timeConstants[name(pkg, e)]; ok {
		return constant.MakeInt64(int64(d))
	}
	if pkg, value := s.declared(pkg, e); value != nil {
		return s.evaluate(pkg, value)
	}
	switch e := e.(type) {
	case *ast.BasicLit:
		return constant.MakeFromLiteral(e.Value, e.Kind, 0)
	case *ast.ParenExpr:
		return s.evaluate(pkg, e.X)
	case *ast.BinaryExpr:
		x, y := s.evaluate(pkg, e.X), s.evaluate(pkg, e.Y)
		if shift, ok := constant.Uint64Val(y); ok && (e.Op == token.SHL || e.Op == token.SHR) {
			return constant.Shift(x, e.Op, uint(shift))
		}
		return constant.BinaryOp(x, e.Op, y)
	case *ast.IndexExpr:
		i, _ := constant.Int64Val(s.evaluate(pkg, e.Index))
		if pkg, fields := s.fields(pkg, e.X); int(i) < len(fields) {
			return s.evaluate(pkg, fields[i])
		}
	case *ast.SelectorExpr:
		pkg, fields := s.fields(pkg, e.X)
		for _, field := range fields {
			if pair, ok := field.(*ast.KeyValueExpr); ok && name(pkg, pair.Key) == name(pkg, e.Sel) {
				return s.evaluate(pkg, pair.Value)
			}
		}
	}
	return constant.MakeUnknown()
}

// declared returns the value of a name, if it has one, and the package that declares it.
func (s *source) declared(pkg string, e ast.Expr) (string, ast.Expr) {
	full := name(pkg, e)
	pkg, _, _ = strings.Cut(full, ".")
	return pkg, s.values[full]
}

func (s *source) fields(pkg string, variable ast.Expr) (string, []ast.Expr) {
	pkg, value := s.declared(pkg, variable)
	if literal, ok := value.(*ast.CompositeLit); ok {
		return pkg, literal.Elts
	}
	return pkg, nil
}
