// Package config reads tarn.yaml into the parts' own settings.
//
// Nothing in a file is ignored: a key is either understood or an error that
// gives its file, line and path. A part adds a key by adding a tagged field.
package config

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/tarnstream/tarn/internal/access"
	"github.com/tarnstream/tarn/internal/ingest"
	"github.com/tarnstream/tarn/internal/lake/catalog"
	"github.com/tarnstream/tarn/internal/query"
	"github.com/tarnstream/tarn/internal/registry"
	"github.com/tarnstream/tarn/internal/secure"
	"github.com/tarnstream/tarn/internal/source/kafka"
	"github.com/tarnstream/tarn/internal/spool"
	"github.com/tarnstream/tarn/internal/unit"
)

const (
	defaultDataDir = "tarn-data"

	maxFileBytes   unit.Bytes = 1 << 20
	minMemoryBytes unit.Bytes = 128 << 20
)

// Config is everything that a process is told.
type Config struct {
	DataDir   string            `yaml:"data_dir"`
	Memory    Memory            `yaml:"memory"`
	HTTP      Port              `yaml:"http"`
	Postgres  Port              `yaml:"postgres"`
	TLS       secure.ServerTLS  `yaml:"tls"`
	Users     access.Accounts   `yaml:"users"`
	Insecure  bool              `yaml:"insecure"`
	Log       Log               `yaml:"log"`
	Kafka     kafka.Settings    `yaml:"kafka"`
	Registry  registry.Settings `yaml:"registry"`
	Catalog   catalog.Settings  `yaml:"catalog"`
	Query     query.Settings    `yaml:"query"`
	Cluster   Cluster           `yaml:"cluster"`
	Pipelines Pipelines         `yaml:"pipelines"`

	// SharedDir holds SQLite and the warehouse in place of DataDir, for nodes in one process. No file can set it.
	SharedDir string
}

// Default returns the configuration of an empty file.
func Default() Config {
	return Config{
		DataDir: defaultDataDir,
		Memory:  Memory{Limit: max(availableMemory(os.DirFS("/"))/2, minMemoryBytes)},
		Catalog: catalog.DefaultSettings(),
		Query:   query.DefaultSettings(),
	}
}

// Load reads a file over the defaults. Relative paths in it start at its directory.
func Load(path string) (Config, error) {
	data, err := readFile(path)
	if err != nil {
		return Config{}, err
	}
	cfg, err := parse(data, filepath.Dir(path), os.LookupEnv)
	if err != nil {
		return Config{}, fmt.Errorf("%s:%w", path, err)
	}
	cfg.DataDir, err = resolve(filepath.Dir(path), cfg.DataDir)
	return cfg, err
}

// Check says what keeps a configuration from running, beginning with the line if that is known.
func Check(data []byte, lookupEnv func(string) (string, bool)) error {
	if len(data) > int(maxFileBytes) {
		return fmt.Errorf("it is larger than %s, the most that a configuration file may be", maxFileBytes)
	}
	cfg, err := parse(data, ".", lookupEnv)
	if err != nil {
		return fmt.Errorf("line %w", err)
	}
	return cfg.CheckRunnable()
}

var dataDirLine = regexp.MustCompile(`(?m)^data_dir:.*`)

// DataDirOf reads only the data directory of a file, and returns "" if even that fails.
func DataDirOf(path string) string {
	data, _ := readFile(path) // A file that cannot be read has no document.
	root, err := parseYAML(data)
	if err != nil { // That line may be sound.
		if root, _ = parseYAML(dataDirLine.Find(data)); !bytes.Contains(data, []byte("data_dir")) {
			root = &yaml.Node{Kind: yaml.MappingNode}
		}
	}
	if root == nil {
		return ""
	}
	d, dir := decoder{lookupEnv: os.LookupEnv}, defaultDataDir
	entries, err := d.entries(root, place{})
	if i := slices.IndexFunc(entries, func(e entry) bool { return e.key == "data_dir" }); i >= 0 {
		err = d.decode(entries[i].value, reflect.ValueOf(&dir).Elem(), place{})
	}
	if err == nil {
		dir, err = resolve(filepath.Dir(path), dir)
	}
	if err != nil {
		return ""
	}
	return dir
}

func readFile(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	data, err := io.ReadAll(io.LimitReader(file, int64(maxFileBytes)+1))
	if len(data) > int(maxFileBytes) {
		return nil, fmt.Errorf("%s is larger than %s, the most that a configuration file may be", path, maxFileBytes)
	}
	return data, err
}

func parse(data []byte, dir string, lookupEnv func(string) (string, bool)) (Config, error) {
	cfg := Default()
	root, err := parseYAML(data)
	if err != nil || root == nil {
		return cfg, err
	}
	d := decoder{
		lookupEnv: lookupEnv,
		dir:       dir,
		defaults:  map[reflect.Type]reflect.Value{},
	}
	for _, start := range append(sourceDefaults(), Pipeline{Settings: ingest.DefaultSettings()}, DefaultForward(), DefaultSink(), spool.DefaultSettings()) {
		d.defaults[reflect.TypeOf(start)] = reflect.ValueOf(start)
	}
	err = d.decode(root, reflect.ValueOf(&cfg).Elem(), place{line: root.Line})
	cfg.shareTLS()
	return cfg, err
}

func resolve(base, path string) (string, error) {
	if path == "~" || strings.HasPrefix(path, "~/") {
		home, err := os.UserHomeDir()
		return filepath.Join(home, path[1:]), err
	}
	if filepath.IsAbs(path) {
		return path, nil
	}
	return filepath.Join(base, path), nil
}

// Validate checks the keys that belong to no part.
func (c Config) Validate() error {
	if c.DataDir == "" {
		return errors.New("data_dir is empty; name a directory, or remove the key")
	}
	return nil
}

// CheckRunnable checks what only ingesting needs, and flags may still supply.
func (c Config) CheckRunnable() error {
	if len(c.Pipelines) == 0 {
		return errors.New("there are no pipelines; list them under pipelines in the configuration file, or pass --brokers and --topic to tarn run, or --files")
	}
	if len(c.Kafka.Brokers) == 0 && c.UsesKafka() {
		return errors.New("no Kafka brokers are set; set kafka.brokers, or pass --brokers to tarn run")
	}
	return cmp.Or(c.checkForwards(), c.checkCluster())
}

// Memory bounds the process.
type Memory struct {
	Limit unit.Bytes `yaml:"limit"`
}

// Validate refuses a limit that nothing could run in.
func (m Memory) Validate() error {
	if m.Limit < minMemoryBytes {
		return fmt.Errorf("limit is %s, but must be at least %s", m.Limit, minMemoryBytes)
	}
	return nil
}
