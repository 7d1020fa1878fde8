package daemon

import (
	"errors"
	"fmt"
	"io"
	"os"

	"nestd/internal/config"
	"nestd/internal/sql"
	"nestd/proto"
)

// File is a config file, with its content as last parsed.
type File struct {
	Path string
	// Adjust, if set, changes each config read from it.
	Adjust func(*config.Config)
	// Env, if set, stands for the process's environment.
	Env config.Env

	text []byte
}

// Load reads and checks the file.
func (f *File) Load() (*config.Config, error) {
	text, err := f.read()
	if err != nil {
		return nil, fmt.Errorf("read the config: %w", err)
	}
	return f.parse(text)
}

func (f *File) parse(text []byte) (*config.Config, error) {
	f.text = text
	env := f.Env
	if env == nil {
		env = os.LookupEnv
	}
	cfg, err := config.Parse(f.Path, f.text, env)
	if err != nil {
		return nil, err
	}
	if f.Adjust != nil {
		f.Adjust(cfg)
	}
	if _, err := Layouts(cfg); err != nil {
		return nil, fmt.Errorf("%s: %w", f.Path, err)
	}
	return cfg, nil
}

func (f *File) read() ([]byte, error) {
	const enough = 8 << 20 // more than config.Parse takes
	file, err := os.Open(f.Path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, enough))
}

// Layouts lays out each pipeline's table as it would be with no earlier state, and checks that its views can be made.
func Layouts(cfg *config.Config) (layouts []*proto.Layout, err error) {
	for _, p := range cfg.Pipelines {
		layout, problem := proto.NewLayout(p, proto.Numbering{})
		if problem == nil {
			problem = sql.Check(layout)
		}
		layouts, err = append(layouts, layout), errors.Join(err, inPipeline(p.Name, problem))
	}
	return layouts, err
}
