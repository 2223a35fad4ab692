package servers

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
)

const dependencyPlugin = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1"

// cached returns the cache directory called name, having fill make its contents the
// first time. A marker is written last, so an interrupted fill is started again.
func cached(name string, fill func(dir string) error) (string, error) {
	root, err := os.UserCacheDir()
	if err != nil {
		return "", fmt.Errorf("find a place for downloads: %w", err)
	}
	dir := filepath.Join(root, "geotail", name)
	if err := os.MkdirAll(filepath.Dir(dir), 0o755); err != nil {
		return "", err
	}
	lock, err := lockFile(dir + ".lock")
	if err != nil {
		return "", err
	}
	defer lock.Close()

	marker := filepath.Join(dir, ".complete")
	if exists(marker) {
		return dir, nil
	}
	progress("preparing %s", dir)
	if err := os.RemoveAll(dir); err != nil {
		return "", err
	}
	if err := fill(dir); err != nil {
		return "", fmt.Errorf("prepare %s: %w", name, err)
	}
	return dir, os.WriteFile(marker, nil, 0o644)
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// maven runs a goal of the dependency plugin in dir, for a project with these dependencies.
func maven(ctx context.Context, dir, dependencies, goal string, args ...string) error {
	mvn, err := exec.LookPath("mvn")
	if err != nil {
		return fmt.Errorf("the servers are fetched by Maven: run `sudo apt-get install maven` (%w)", err)
	}
	// Maven's local repository is not safe for two runs at once.
	lock, err := lockFile(filepath.Join(filepath.Dir(dir), "maven.lock"))
	if err != nil {
		return err
	}
	defer lock.Close()

	pom := `<project><modelVersion>4.0.0</modelVersion><groupId>geotail</groupId><artifactId>servers</artifactId>` +
		`<version>1</version><dependencies>` + dependencies + `</dependencies></project>`
	if err := writeFiles(dir, map[string]string{"pom.xml": pom}); err != nil {
		return err
	}
	cmd := exec.CommandContext(ctx, mvn, append([]string{"--batch-mode", "--quiet", dependencyPlugin + ":" + goal}, args...)...)
	cmd.Dir = dir
	_, err = runTool(cmd)
	return err
}

// fetchCassandra returns a directory whose lib/ holds the server's jars.
func fetchCassandra(ctx context.Context, version string) (string, error) {
	return cached("cassandra-"+version, func(dir string) error {
		dependency := `<dependency><groupId>org.apache.cassandra</groupId><artifactId>cassandra-all</artifactId>` +
			`<version>` + version + `</version></dependency>`
		return maven(ctx, dir, dependency, "copy-dependencies", "-DincludeScope=runtime", "-DoutputDirectory=lib")
	})
}

// fetchElasticsearch returns the home directory of Elastic's own server with few modules.
func fetchElasticsearch(ctx context.Context, version string) (string, error) {
	name := "elasticsearch-" + version
	dir, err := cached(name, func(dir string) error {
		artifact := "org.elasticsearch.distribution.integ-test-zip:elasticsearch:" + version + ":zip"
		return maven(ctx, dir, "", "unpack", "-Dartifact="+artifact, "-DoutputDirectory="+dir)
	})
	return filepath.Join(dir, name), err
}

// writeFiles makes dir if need be, and writes the files into it by name.
func writeFiles(dir string, files map[string]string) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	for name, content := range files {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o644); err != nil {
			return err
		}
	}
	return nil
}
