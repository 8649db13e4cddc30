package release

import (
	"context"
	"encoding/base64"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"text/template"
	"time"

	chartv2 "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/chart/v2/loader"

	"github.com/keelson-dev/keelson/internal/cluster"
	"github.com/keelson-dev/keelson/internal/lazy"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/secret"
	"github.com/keelson-dev/keelson/internal/source"
)

// mostExposures ends the search, each step of which is a rendering.
const mostExposures = 5

// Exposure is a secret that stands in clear in a release's values or in its chart.
type Exposure struct {
	// Value is the path of a value, or "" for a text in one of the chart's files.
	Value string
	// Chart names the chart that has it, and is "" for a value of the release.
	Chart string
	// Secret and Key say where it is rendered. They are empty for a default that its key gives away.
	Secret object.Ref
	Key    string
}

// input is a value that may end up in a Secret.
type input struct {
	// chart is the full path of the chart whose default it is, or "".
	chart string
	secret.Leaf
}

func (in input) id() string { return in.chart + "\n" + strings.Join(in.Path, "\n") }

// MayExpose reports whether the release has a value that could be a secret in clear.
func (s *Spec) MayExpose() bool { return len(s.inputsOf("", s.Values)) > 0 }

func (s *Spec) inputsOf(chart string, values map[string]any) (inputs []input) {
	for _, leaf := range secret.Leaves(values, func(leaf secret.Leaf) bool { return !s.isHarmless(leaf.Key, leaf.Text()) }) {
		inputs = append(inputs, input{chart, leaf})
	}
	return inputs
}

func (s *Spec) isHarmless(key, text string) bool {
	return secret.IsHarmless(key, text) || (!secret.MayBeCredentialKey(key) && (text == s.Name || text == s.Namespace))
}

// Exposures returns the values in clear that a chart puts into Secrets. With ownChart, the chart's
// defaults and the texts in its files count too. What the chart generates never does.
func (s *Spec) Exposures(ctx context.Context, chart *source.Chart, apis *cluster.APIs, ownChart bool) ([]Exposure, error) {
	loaded, err := chart.Load()
	if err != nil {
		return nil, err
	}
	search := &exposureSearch{spec: s, chart: loaded}
	inputs := s.inputsOf("", s.Values)
	if ownChart {
		for _, leaf := range secret.Leaves(loaded.Values, func(leaf secret.Leaf) bool { return secret.CertainCredential(leaf) != "" }) {
			search.found = append(search.found, Exposure{Value: strings.Join(leaf.Path, "."), Chart: loaded.Name()})
		}
		if len(search.found) > 0 {
			return search.found, nil
		}
		for _, each := range withSubcharts(loaded) {
			inputs = append(inputs, s.inputsOf(each.ChartFullPath(), each.Values)...)
		}
	}
	search.trial = trial{
		load: chart.Load, spec: s, target: Target{APIs: apis}, values: s.Values, funcs: fixedFuncs(),
		defaults: func(_ *chartv2.Chart, leaf secret.Leaf) any { return leaf.Value },
	}
	// The hub knows neither which APIs a cluster serves, nor whether it installs or upgrades.
	searched := map[string]bool{}
	for i, setting := range []struct {
		upgrades    int
		hasEveryAPI bool
	}{{0, false}, {1, false}, {0, true}, {1, true}} {
		search.trial.target.upgrades, search.trial.hasEveryAPI = setting.upgrades, setting.hasEveryAPI
		err := search.renderBaseline(ctx)
		if err != nil && i == 0 {
			return nil, err
		}
		digest := object.Digest(search.secrets)
		if err != nil || len(search.secrets) == 0 || searched[digest] {
			continue
		}
		searched[digest] = true
		search.narrow(ctx, inputs)
		if ownChart && len(search.found) == 0 {
			search.findLiterals()
		}
		if len(search.found) > 0 {
			break
		}
	}
	return search.found, context.Cause(ctx)
}

// generated is what the functions that make random values return in a search.
const generated = "Z2VuZXJhdGVkIGJ5IHRoZSBjaGFydA=="

// fixedFuncs makes a rendering repeatable, so that any difference comes from the values.
func fixedFuncs() template.FuncMap {
	funcs := template.FuncMap{
		"lookup":  func(...any) map[string]any { return map[string]any{} },
		"now":     func() time.Time { return time.Unix(0, 0) },
		"randInt": func(low, _ int) int { return low },
	}
	for _, name := range []string{"randAlphaNum", "randAlpha", "randNumeric", "randAscii", "randBytes", "uuidv4", "genPrivateKey"} {
		funcs[name] = func(...any) string { return generated }
	}
	for _, name := range []string{"genCA", "genCAWithKey", "genSelfSignedCert", "genSelfSignedCertWithKey", "genSignedCert", "genSignedCertWithKey"} {
		funcs[name] = func(...any) struct{ Cert, Key string } { return struct{ Cert, Key string }{generated, generated} }
	}
	for _, name := range []string{"bcrypt", "htpasswd", "encryptAES", "shuffle"} {
		funcs[name] = func(arguments ...any) string { return object.Digest(arguments...)[len("sha256:"):] }
	}
	return funcs
}

type exposureSearch struct {
	spec  *Spec
	chart *chartv2.Chart
	trial trial
	// secrets are those that the chart renders with the values as they are.
	secrets []*object.Object
	found   []Exposure
}

func (e *exposureSearch) render(ctx context.Context, t trial) ([]*object.Object, error) {
	objects, err := t.run(ctx)
	return slices.DeleteFunc(objects, func(o *object.Object) bool { return o.Ref().GroupKind() != object.Secret }), err
}

var (
	errorPosition = regexp.MustCompile(`([^\s(]+):(\d+):\d+`)
	valuesPath    = regexp.MustCompile(`\.Values((?:\.\w+)+)`)
)

// renderBaseline makes up the values that a failing line misses, since those may be in an encrypted Secret.
func (e *exposureSearch) renderBaseline(ctx context.Context) (err error) {
	for {
		if e.secrets, err = e.render(ctx, e.trial); err == nil {
			return nil
		}
		before := object.Digest(e.trial.values)
		for _, position := range errorPosition.FindAllStringSubmatch(err.Error(), -1) {
			number, _ := strconv.Atoi(position[2])
			e.fillIn(position[1], number)
		}
		if object.Digest(e.trial.values) == before {
			return err
		}
	}
}

func (e *exposureSearch) fillIn(file string, line int) {
	for _, chart := range withSubcharts(e.chart) {
		for _, template := range chart.Templates {
			lines := strings.Split(string(template.Data), "\n")
			if chart.ChartFullPath()+"/"+template.Name != file || line < 1 || line > len(lines) {
				continue
			}
			for _, match := range valuesPath.FindAllStringSubmatch(lines[line-1], -1) {
				own := secret.Path(strings.Split(match[1], ".")[1:])
				path := slices.Concat(strings.Split(chart.ChartPath(), ".")[1:], own)
				if own.In(chart.Values) != nil || path.In(e.trial.values) != nil || path.In(e.chart.Values) != nil {
					continue
				}
				var value any = generated
				for _, key := range slices.Backward(path) {
					value = map[string]any{key: value}
				}
				// What is there wins, so that the values only grow and the attempts end.
				e.trial.values = loader.MergeMaps(value.(map[string]any), e.trial.values)
			}
		}
	}
}

// narrow replaces the inputs with stand-ins, and halves them for as long as that changes a Secret.
func (e *exposureSearch) narrow(ctx context.Context, inputs []input) {
	if len(inputs) == 0 || len(e.found) >= mostExposures || ctx.Err() != nil {
		return
	}
	picked := map[string]bool{}
	for _, in := range inputs {
		picked[in.id()] = true
	}
	replace := func(chart string, leaf secret.Leaf) any {
		if picked[input{chart, leaf}.id()] {
			return secret.SameShape(leaf.Value)
		}
		return leaf.Value
	}
	t := e.trial
	t.values = secret.MapLeaves(t.values, func(leaf secret.Leaf) any { return replace("", leaf) })
	t.defaults = func(chart *chartv2.Chart, leaf secret.Leaf) any { return replace(chart.ChartFullPath(), leaf) }
	others, _ := e.render(ctx, t) // A failure leaves every field without a counterpart.
	for i, other := range secret.Counterparts(e.secrets, others) {
		data, otherData := secretData(e.secrets[i]), secretData(other)
		for _, key := range slices.Sorted(maps.Keys(data)) {
			otherValue, present := otherData[key]
			switch {
			case present && otherValue == data[key]:
			case len(inputs) > 1:
				e.narrow(ctx, inputs[:len(inputs)/2])
				e.narrow(ctx, inputs[len(inputs)/2:])
				return
			// A value that only decides whether the field is rendered is not in it.
			case present || holds(data[key]+"\n"+key, inputs[0].Text()):
				name := inputs[0].chart[strings.LastIndexByte(inputs[0].chart, '/')+1:]
				e.found = append(e.found, Exposure{strings.Join(inputs[0].Path, "."), name, e.secrets[i].Ref(), key})
				return
			}
		}
	}
}

func holds(text, part string) bool {
	plain, _ := base64.StdEncoding.DecodeString(part) // A chart may put it into data as it is.
	return strings.Contains(text, part) || (len(plain) > 0 && strings.HasPrefix(text, string(plain)+"\n"))
}

// findLiterals notes the fields whose text, or a credential in whose text, stands in the chart's files.
func (e *exposureSearch) findLiterals() {
	var files strings.Builder
	for _, chart := range withSubcharts(e.chart) {
		for _, file := range slices.Concat(chart.Templates, chart.Files) {
			files.WriteString("\n" + string(file.Data) + "\n")
		}
	}
	inFiles := func(text string) bool { return isLiteral(files.String(), text) }
	for _, o := range e.secrets {
		data := secretData(o)
		for _, key := range slices.Sorted(maps.Keys(data)) {
			text := data[key]
			whole := !e.spec.isHarmless(key, text) && text != e.chart.Name() && (inFiles(text) || inFiles(base64.StdEncoding.EncodeToString([]byte(text))))
			if whole || slices.ContainsFunc(secret.Credentials(secret.Leaf{Value: text}), inFiles) {
				e.found = append(e.found, Exposure{Chart: e.chart.Name(), Secret: o.Ref(), Key: key})
			}
		}
	}
}

// isLiteral reports whether every line of a text stands in the files, and not as part of a longer word
// or beside a template action, which may be where a value was left out.
func isLiteral(files, text string) bool {
	return !slices.ContainsFunc(strings.Split(text, "\n"), func(line string) bool {
		if line = strings.TrimSpace(line); line == "" {
			return false
		}
		pieces := strings.Split(files, line)
		for i := 1; i < len(pieces); i++ {
			before, after := pieces[i-1], pieces[i]
			if !endsInActionOrWord().MatchString(before[max(0, len(before)-4):]) && !startsWithActionOrWord().MatchString(after) {
				return false
			}
		}
		return true
	})
}

var (
	endsInActionOrWord     = lazy.Regexp(`(\}\}|[\pL\pN])$`)
	startsWithActionOrWord = lazy.Regexp(`^( ?\{\{|[\pL\pN])`)
)

// secretData returns the plain values of a Secret, which may be nil.
func secretData(o *object.Object) map[string]string {
	values := map[string]string{}
	if o == nil {
		return values
	}
	for _, field := range []string{"data", "stringData"} {
		entries, _ := o.ToUnstructured().Object[field].(map[string]any)
		for key, entry := range entries {
			if entry == nil {
				continue
			}
			values[key] = fmt.Sprint(entry)
			if plain, err := base64.StdEncoding.DecodeString(values[key]); field == "data" && err == nil {
				values[key] = string(plain)
			}
		}
	}
	return values
}
