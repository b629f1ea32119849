package surface

import (
	"go/constant"
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	_ "github.com/cubbymq/cubby/mqttack" // so that a change to it makes a cached result stale
)

const module = "github.com/cubbymq/cubby/"

// load returns a package's types, as the compiler has exported them.
func load(t *testing.T, name string) *types.Package {
	t.Helper()
	pkg, err := importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) {
		file, err := exec.Command("go", "list", "-export", "-f", "{{.Export}}", path).Output()
		if err != nil {
			return nil, err
		}
		return os.Open(strings.TrimSpace(string(file)))
	}).Import(module + name)
	must(t, err)
	return pkg
}

func exported(pkg *types.Package) (objects []types.Object) {
	for _, name := range pkg.Scope().Names() {
		if token.IsExported(name) {
			objects = append(objects, pkg.Scope().Lookup(name))
		}
	}
	return objects
}

func listPackages(t *testing.T, l *listing) {
	for _, name := range []string{"internal/fault", "internal/frontend/httpapi/wire", "internal/broker", "internal/lane"} {
		for _, object := range exported(load(t, name)) {
			c, ok := object.(*types.Const)
			switch {
			case !ok || c.Val().Kind() != constant.String:
			case c.Type().String() == module+"internal/fault.Code":
				l.add("code", constant.StringVal(c.Val()))
			case strings.HasPrefix(c.Name(), "Property"):
				l.add("property", constant.StringVal(c.Val()))
			}
		}
	}
	for _, name := range []string{"client", "mqttack", "cubbytest"} {
		for _, object := range exported(load(t, name)) {
			api{t, l}.list(object)
			if c, ok := object.(*types.Const); ok && name == "client" && strings.HasPrefix(c.Name(), "Code") &&
				!slices.Contains(*l, "code "+constant.StringVal(c.Val())) {
				t.Errorf("%v is not one of the broker's codes", c)
			}
		}
	}
}

type api struct {
	t *testing.T
	*listing
}

func (a api) list(object types.Object) {
	name := "go " + object.Pkg().Name() + "." + object.Name()
	switch object := object.(type) {
	case *types.Const:
		a.add(name, "const", a.spell(object.Type()), "=", object.Val().ExactString())
	case *types.TypeName:
		a.listType(name, object.Type())
	case *types.Var:
		a.add(name, "var", a.spell(object.Type()))
	default:
		a.add(name, a.spell(object.Type()))
	}
}

func (a api) listType(name string, t types.Type) {
	if alias, ok := t.(*types.Alias); ok {
		a.add(name, "alias", a.spell(alias.Rhs()))
		return
	}
	methods := types.NewMethodSet(types.NewPointer(t))
	switch under := t.Underlying().(type) {
	case *types.Struct:
		a.add(name, "struct")
		for field := range under.Fields() {
			if field.Exported() && field.Embedded() {
				a.add(name+"."+field.Name(), "embedded", a.spell(field.Type()))
			} else if field.Exported() {
				a.add(name+"."+field.Name(), "field", a.spell(field.Type()))
			}
		}
	case *types.Interface:
		a.add(name, "interface")
		methods = types.NewMethodSet(t)
	default:
		a.add(name, "type", a.spell(under))
	}
	for method := range methods.Methods() {
		if method.Obj().Exported() {
			a.add(name+"."+method.Obj().Name(), "method", a.spell(method.Type()))
		}
	}
}

// spell leaves out the names of parameters, which may change, and fails on an internal type.
func (a api) spell(t types.Type) string {
	return types.TypeString(unnamed(t), func(pkg *types.Package) string {
		if strings.Contains(pkg.Path(), "/internal/") {
			a.t.Errorf("the public type %v shows the package %s", t, pkg.Path())
		}
		return pkg.Name()
	})
}

func unnamed(t types.Type) types.Type {
	f, ok := t.(*types.Signature)
	if !ok {
		return t
	}
	strip := func(tuple *types.Tuple) *types.Tuple {
		var vars []*types.Var
		for v := range tuple.Variables() {
			vars = append(vars, types.NewParam(token.NoPos, nil, "", unnamed(v.Type())))
		}
		return types.NewTuple(vars...)
	}
	return types.NewSignatureType(nil, nil, nil, strip(f.Params()), strip(f.Results()), f.Variadic())
}
