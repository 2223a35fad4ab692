package servers

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
)

var javaVersionLine = regexp.MustCompile(`version "((\d+)[\w.+-]*)"`)

// jdk is an installed Java.
type jdk struct {
	home    string
	version string
	major   int
}

func (j jdk) java() string { return filepath.Join(j.home, "bin", "java") }

// readJDK asks Java itself, since not every build has a release file.
func readJDK(home string) (jdk, bool) {
	j := jdk{home: home}
	output, err := runTool(exec.Command(j.java(), "-version"))
	match := javaVersionLine.FindStringSubmatch(output)
	if err != nil || match == nil {
		return jdk{}, false
	}
	j.version = match[1]
	j.major, err = strconv.Atoi(match[2])
	return j, err == nil
}

// findJDK returns a Java whose major version is from oldest to newest: the one that
// JAVA<oldest>_HOME names, else one that is installed, else one from conda-forge.
func findJDK(ctx context.Context, oldest, newest int) (jdk, error) {
	suitable := func(home string) (jdk, bool) {
		j, ok := readJDK(home)
		return j, ok && oldest <= j.major && j.major <= newest
	}
	variable := fmt.Sprintf("JAVA%d_HOME", oldest)
	if home := os.Getenv(variable); home != "" {
		if j, ok := suitable(home); ok {
			return j, nil
		}
		return jdk{}, fmt.Errorf("%s is %s, which is not the home of a Java %d", variable, home, oldest)
	}
	for _, home := range installedJDKs() {
		if j, ok := suitable(home); ok {
			return j, nil
		}
	}
	dir, err := cached(fmt.Sprintf("openjdk-%d", oldest), func(dir string) error {
		micromamba, err := exec.LookPath("micromamba")
		if err != nil {
			return fmt.Errorf("this server needs Java %[1]d: run `sudo apt-get install openjdk-%[1]d-jdk-headless`, "+
				"or set %[2]s, or install micromamba to have it fetched from conda-forge", oldest, variable)
		}
		_, err = runTool(exec.CommandContext(ctx, micromamba, "create", "--yes", "--quiet", "--prefix", dir,
			"--override-channels", "--channel", "conda-forge", fmt.Sprintf("openjdk=%d", oldest)))
		return err
	})
	if err != nil {
		return jdk{}, err
	}
	if j, ok := suitable(filepath.Join(dir, "lib", "jvm")); ok {
		return j, nil
	}
	return jdk{}, fmt.Errorf("%s holds no Java %d: remove it, or set %s", dir, oldest, variable)
}

func installedJDKs() []string {
	homes, _ := filepath.Glob("/usr/lib/jvm/*")
	if home := os.Getenv("JAVA_HOME"); home != "" {
		homes = append(homes, home)
	}
	if java, err := exec.LookPath("java"); err == nil {
		if java, err = filepath.EvalSymlinks(java); err == nil {
			homes = append(homes, filepath.Dir(filepath.Dir(java)))
		}
	}
	return homes
}

// quickStartFlags trade a JVM's checks and peak speed for start-up time.
var quickStartFlags = []string{
	"-XX:+UnlockDiagnosticVMOptions", "-XX:-BytecodeVerificationRemote", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData",
}

// jvmFlags sizes and tunes a server's JVM.
func jvmFlags(heapMB int, fullJIT bool) []string {
	heapMB = cmp.Or(heapMB, 1024)
	flags := []string{fmt.Sprintf("-Xms%dm", heapMB), fmt.Sprintf("-Xmx%dm", heapMB)}
	if fullJIT {
		return flags
	}
	return append(flags, quickStartFlags...)
}
