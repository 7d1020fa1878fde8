package warehouse

import (
	"cmp"
	"encoding/json"
	"io"
	"net/http"
	"slices"
	"strings"

	bq "google.golang.org/api/bigquery/v2"

	"nestd/internal/local/internal/rest"
)

// restAPI translates the REST API's calls.
type restAPI struct {
	db     *catalog
	faults *injector
	jobs   *jobRunner
}

func (api restAPI) routes() http.Handler {
	routes := http.NewServeMux()
	routes.HandleFunc("/", rest.Unknown)
	route := func(pattern, method, permission string, serve http.HandlerFunc) {
		routes.HandleFunc(pattern, func(rw http.ResponseWriter, r *http.Request) {
			if err := api.faults.admit(method, permission); err != nil {
				rest.Fail(rw, err)
				return
			}
			serve(rw, r)
		})
	}
	for _, root := range []string{"", "/bigquery/v2"} {
		project := root + "/projects/{project}"
		dataset := project + "/datasets/{dataset}"
		table := dataset + "/tables/{table}"
		route("POST "+project+"/datasets", "datasets.insert", DatasetsCreate, rest.Handle(api.insertDataset))
		route("GET "+dataset, "datasets.get", DatasetsGet, rest.Handle(api.getDataset))
		route("DELETE "+dataset, "datasets.delete", DatasetsDelete, rest.Handle(api.deleteDataset))
		route("POST "+dataset+"/tables", "tables.insert", TablesCreate, rest.Handle(api.insertTable))
		route("GET "+table, "tables.get", TablesGet, rest.Handle(api.getTable))
		route("PATCH "+table, "tables.patch", TablesUpdate, rest.Handle(api.updateTable))
		route("DELETE "+table, "tables.delete", TablesDelete, rest.Handle(api.deleteTable))
		route("POST "+table, "tables.testIamPermissions", "", rest.Handle(api.testPermissions))
		route("GET "+table+"/data", "tabledata.list", TablesGetData, rest.Handle(api.listData))
		route("POST "+project+"/jobs", "jobs.insert", JobsCreate, rest.Handle(api.jobs.insertJob))
		route("GET "+project+"/jobs/{job}", "jobs.get", "", rest.Handle(api.jobs.getJob))
		route("POST "+project+"/queries", "jobs.query", JobsCreate, rest.Handle(api.jobs.runQuery))
		route("GET "+project+"/queries/{job}", "jobs.getQueryResults", "", rest.Handle(api.jobs.getQueryResults))
	}
	route("POST /upload/bigquery/v2/projects/{project}/jobs", "jobs.insert", JobsCreate, api.jobs.startUpload)
	route("/upload/sessions/{upload}", "jobs.upload", JobsCreate, api.jobs.continueUpload)
	return routes
}

// maxBodyBytes bounds every request body but a load job's data.
const maxBodyBytes = 16 << 20

func decode[T any](body io.Reader) (*T, error) {
	value := new(T)
	if err := json.NewDecoder(io.LimitReader(body, maxBodyBytes)).Decode(value); err != nil {
		return nil, invalid("Invalid JSON payload received: " + err.Error())
	}
	return value, nil
}

func datasetOf(r *http.Request) string { return r.PathValue("project") + ":" + r.PathValue("dataset") }

func tableOf(r *http.Request) string {
	return r.PathValue("project") + "." + r.PathValue("dataset") + "." + r.PathValue("table")
}

func (api restAPI) insertDataset(r *http.Request) (*bq.Dataset, error) {
	d, err := decode[bq.Dataset](r.Body)
	if err != nil {
		return nil, err
	}
	d.DatasetReference = cmp.Or(d.DatasetReference, &bq.DatasetReference{})
	d.DatasetReference.ProjectId = r.PathValue("project")
	return api.db.createDataset(*d)
}

func (api restAPI) getDataset(r *http.Request) (*bq.Dataset, error) {
	return api.db.dataset(datasetOf(r))
}

func (api restAPI) deleteDataset(r *http.Request) (none struct{}, err error) {
	return none, api.db.dropDataset(datasetOf(r), r.FormValue("deleteContents") == "true")
}

func (api restAPI) insertTable(r *http.Request) (*bq.Table, error) {
	d, err := decode[bq.Table](r.Body)
	if err != nil {
		return nil, err
	}
	d.TableReference = cmp.Or(d.TableReference, &bq.TableReference{})
	d.TableReference.ProjectId, d.TableReference.DatasetId = r.PathValue("project"), r.PathValue("dataset")
	if err := api.db.CreateTable(d); err != nil {
		return nil, err
	}
	return api.db.Table(tableName(d.TableReference)), nil
}

func (api restAPI) getTable(r *http.Request) (*bq.Table, error) {
	if d := api.db.Table(tableOf(r)); d != nil {
		return d, nil
	}
	return nil, notFound("Table", tableOf(r))
}

func (api restAPI) updateTable(r *http.Request) (*bq.Table, error) {
	patch, err := decode[json.RawMessage](r.Body)
	if err != nil {
		return nil, err
	}
	return api.db.patchTable(tableOf(r), r.Header.Get("If-Match"), *patch)
}

func (api restAPI) deleteTable(r *http.Request) (none struct{}, err error) {
	return none, api.db.DropTable(tableOf(r))
}

func (api restAPI) testPermissions(r *http.Request) (*bq.TestIamPermissionsResponse, error) {
	name, ok := strings.CutSuffix(tableOf(r), ":testIamPermissions")
	if !ok || api.db.Table(name) == nil {
		return nil, notFound("Table", name)
	}
	req, err := decode[bq.TestIamPermissionsRequest](r.Body)
	if err != nil {
		return nil, err
	}
	return &bq.TestIamPermissionsResponse{Permissions: slices.DeleteFunc(req.Permissions, api.faults.current().denies)}, nil
}
