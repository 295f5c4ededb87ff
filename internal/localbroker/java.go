package localbroker

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
)

// Java returns the path of a java command new enough for the given Pulsar
// version. It takes the first that fits from JAVA_HOME, PATH, and the folders
// where Linux, macOS, Homebrew and SDKMAN! install JDKs.
func Java(version string) (path string, err error) {
	r, err := findRelease(version)
	if err != nil {
		return "", err
	}
	return r.pickJava(javaCandidates())
}

func (r release) pickJava(candidates []string) (string, error) {
	found, newest := "none was found", 0
	for _, path := range candidates {
		major := javaMajor(path)
		if major >= r.minJava {
			return filepath.Abs(path)
		}
		if major > newest {
			found, newest = fmt.Sprintf("%s is Java %d", path, major), major
		}
	}
	return "", fmt.Errorf("a local Pulsar %s needs Java %d or newer, and %s: install a JDK or set JAVA_HOME",
		r.version, r.minJava, found)
}

func javaCandidates() []string {
	var paths []string
	if home := os.Getenv("JAVA_HOME"); home != "" {
		paths = append(paths, filepath.Join(home, "bin", "java"))
	}
	if path, err := exec.LookPath("java"); err == nil {
		paths = append(paths, path)
	}
	for _, homes := range []string{
		"/usr/lib/jvm/*",
		"/usr/lib64/jvm/*",
		"/Library/Java/JavaVirtualMachines/*/Contents/Home",
		"$HOME/Library/Java/JavaVirtualMachines/*/Contents/Home",
		"/opt/homebrew/opt/openjdk*",
		"/usr/local/opt/openjdk*",
		"$HOME/.sdkman/candidates/java/*",
	} {
		matches, _ := filepath.Glob(filepath.Join(os.ExpandEnv(homes), "bin", "java"))
		paths = append(paths, matches...)
	}
	return paths
}

// Java 8 calls itself "1.8.0"; later ones "17.0.15" or "25".
var javaVersion = regexp.MustCompile(`version "(?:1\.)?(\d+)`)

// javaMajor returns 0 if path is not a working java command.
func javaMajor(path string) int {
	out, err := exec.Command(path, "-version").CombinedOutput()
	m := javaVersion.FindSubmatch(out)
	if err != nil || m == nil {
		return 0
	}
	major, _ := strconv.Atoi(string(m[1]))
	return major
}
