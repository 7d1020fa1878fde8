package config

import (
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"

	"nestd/proto/spec"
)

const minBudget = 16 << 20

// pipelineLoader reads a pipeline's own keys, and passes the others to the loaders of its parts.
type pipelineLoader struct {
	*nodeReader
	expressions *expressionChecker
	columns     *columnLoader
	levels      *levelLoader
	privacy     *privacyLoader

	defaultProject string
	stateIsNone    bool              // and not just missing or wrong
	folder         string            // where the names of other files start
	tables         map[string]string // the pipeline that has each table, by full name
}

func newPipelineLoader(nodes *nodeReader, env Env, folder, fileText string) *pipelineLoader {
	l := &pipelineLoader{nodeReader: nodes, folder: folder, tables: map[string]string{}}
	l.expressions = &expressionChecker{nodes, fileText, map[*string]*yaml.Node{}}
	l.columns = &columnLoader{nodes, l.expressions}
	l.levels = &levelLoader{nodes, l.columns, map[*spec.Array][]*spec.Field{}}
	l.privacy = &privacyLoader{nodes, env, folder}
	return l
}

func (l *pipelineLoader) pipeline(e entry) *spec.Pipeline {
	p := &spec.Pipeline{Name: e.key.Value, Zone: "UTC", Day: "day", Variables: l.variables}
	s := l.section(e.value, pipelineSection)
	s.node = e.key
	clear(l.expressions.nodes)
	if n := l.need(s, "subscription", "subscription: with its name"); n != nil {
		p.Subscription = l.subscription(n)
	}
	if n := l.need(s, "table", "table: dataset.table"); n != nil {
		p.Table = l.table(n, p.Name)
	}
	if n := s.values["timezone"]; n != nil {
		if zone := l.text(n); !strings.EqualFold(zone, "UTC") {
			p.Zone = zone
		}
		_, err := p.Location()
		l.check(n, err)
	}
	p.ID = l.id(s.values["id"])
	p.Skip = l.columns.match(s.values["skip"])
	if p.Skip.Otherwise() {
		l.fail(s.values["skip"], "otherwise belongs in an array's when; give skip the conditions of the events to drop")
	}
	p.Schema = l.schema(s.values["schema"])
	p.Events = l.events(s.values["events"])
	p.Ignore = l.privacy.ignore(s.values["ignore"], p)
	p.DropReusedIDs = l.dropsReusedIDs(s.values["reused_ids"])
	p.Nulls = l.nulls(s.values["nulls"])
	p.Window = l.window(s.values["window"])
	p.Partition = l.partition(s.values["partition"])
	p.Budget = l.budget(s.values["budget"])
	l.layout(p, s)
	return p
}

// layout reads the columns, and then, if they are sound, the keys that refer to them.
func (l *pipelineLoader) layout(p *spec.Pipeline, s section) {
	before := l.count
	top := scope{names: map[string]string{}, depth: 1, columns: new(int)}
	if n := s.values["day"]; n != nil {
		l.text(n)
		p.Day = l.columns.declare(n, top)
	} else {
		top.names[p.Day] = "the partition column (which day: NAME renames)"
		*top.columns++
	}
	timeNode := l.need(s, "time", "time: with the path of the event's time, or @publish_time")
	if timeNode != nil {
		p.Time, p.TimeOfDay = l.columns.time(timeNode)
	}
	root := &spec.Array{}
	l.levels.level(root, s, top)
	p.Key, p.Latest, p.Arrays = root.Key, root.Latest, root.Arrays
	if l.count > before || s.garbled {
		return
	}
	if p.Arrays == nil && p.Latest == nil {
		l.fail(s.node, "pipeline %s stores nothing of its events; add arrays, as in arrays: {events: {fields: {name: STRING}}}, or latest", quote(p.Name))
		return
	}
	l.columns.shareTimeSpelling(timeNode, &p.Time, p)
	if p.TimeOfDay != nil {
		l.columns.shareTimeSpelling(timeNode, p.TimeOfDay, p)
	}
	l.expressions.checkExpressions(s.node, p)
	p.Order = l.order(s.values["order"], p)
	p.Hash = l.privacy.hash(s, p)
	l.levels.rollups(s.values["rollups"], root, top)
	p.Rollups = root.Rollups
	if l.count == before {
		p.ClusterBy = l.clusterBy(s.values["cluster_by"], p, l.levels.columnsOf(root))
		p.Summary = l.summary(s.values["summary"], p)
	}
}

var subscriptionName = regexp.MustCompile(`^(?:projects/([^/]+)/subscriptions/)?([A-Za-z][\w.~+%-]{0,254})$`)

func (l *pipelineLoader) subscription(n *yaml.Node) string {
	text := l.text(n)
	parts := subscriptionName.FindStringSubmatch(text)
	switch {
	case strings.Contains(text, "/topics/"):
		l.fail(n, "%s is a topic; create a subscription to it, and name that", quote(text))
		return ""
	case parts == nil:
		l.fail(n, "%s is not a subscription; write NAME or projects/PROJECT/subscriptions/NAME, where NAME is a letter and then letters, digits or -_.~+%", quote(text))
		return ""
	}
	project := l.defaultProject
	if parts[1] != "" {
		project = l.project(n, parts[1])
	}
	return "projects/" + project + "/subscriptions/" + parts[2]
}

// tableName also takes the bq tool's project:dataset.table.
var tableName = regexp.MustCompile(`^(?:(.+)[.:])?(\w{1,1000})\.([\pL\pM\pN\p{Pc}\p{Pd} ]+)$`)

const maxTableName = 1024 - len(spec.SummarySuffix)

func (l *pipelineLoader) table(n *yaml.Node, pipeline string) spec.Table {
	text := l.text(n)
	parts := tableName.FindStringSubmatch(text)
	if parts == nil || len(parts[3]) > maxTableName {
		l.fail(n, "%s is not a table; write dataset.table or project.dataset.table, with only letters, digits and _ in the dataset, and those or - in the table", quote(text))
		return spec.Table{}
	}
	t := spec.Table{Project: l.defaultProject, Dataset: parts[2], Name: parts[3]}
	if parts[1] != "" {
		t.Project = l.project(n, parts[1])
	}
	for _, suffix := range []string{"", spec.DeadSuffix, spec.FlatSuffix, spec.UnnestedSuffix, spec.DailySuffix, spec.SummarySuffix} {
		name := t.With(suffix).String()
		folded := strings.ToLower(name) // a dataset may be set to ignore case
		if other, taken := l.tables[folded]; taken {
			l.fail(n, "pipelines %s and %s both need %s; give each a table of its own, whose _dead, _flat, _unnested, _daily and _summary names are free too", quote(other), quote(pipeline), quote(name))
		}
		l.tables[folded] = pipeline
	}
	return t
}

func (l *pipelineLoader) events(n *yaml.Node) []string {
	if n == nil {
		return nil
	}
	path := l.path(n)
	if path.Meta != "" {
		l.fail(n, "%s is a single value, not a list of events; give the path of the list in the message's data", string(path.Meta))
	}
	return path.Keys
}

func (l *pipelineLoader) dropsReusedIDs(n *yaml.Node) bool {
	if n == nil {
		return false
	}
	choice := l.text(n)
	if choice != "drop" && choice != "dead" {
		l.fail(n, "%s is no way to treat a reused id; write dead for a dead letter, or drop to count it as a duplicate", quote(choice))
	}
	return choice == "drop"
}

func (l *pipelineLoader) nulls(n *yaml.Node) (nulls []string) {
	if n != nil && isNull(n) && n.Value != "" {
		return []string{n.Value} // nulls: NULL
	}
	for _, item := range items(n) {
		nulls = append(nulls, l.literal(item))
	}
	return nulls
}

func (l *pipelineLoader) partition(n *yaml.Node) spec.Partition {
	s := l.section(n, partitionSection)
	p := spec.Partition{RequireFilter: l.boolean(s.values["require_filter"], true)}
	expire := s.values["expire"]
	p.Forever = expire != nil && strings.EqualFold(l.text(expire), "never")
	if n := expire; n != nil && !p.Forever {
		var err error
		p.Expire, err = ParseDuration(n.Value)
		l.check(n, err)
		if p.Expire < oneDay {
			l.fail(n, "partitions would expire before their day is over; give at least 1d, or never")
		}
	}
	return p
}

func (l *pipelineLoader) budget(n *yaml.Node) int64 {
	if n == nil {
		return 0
	}
	size, err := ParseSize(l.text(n))
	l.check(n, err)
	if size < minBudget {
		l.fail(n, "a budget of %s leaves no room for a large message; give at least 16MiB", quote(n.Value))
	}
	return size
}
