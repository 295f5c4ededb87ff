package localbroker

import (
	"os"
	"regexp"
	"strings"
)

var (
	mavenError = regexp.MustCompile(`(?m)^\[ERROR\] +(\S.*)`)
	// The head of a stack trace, or one of its causes.
	javaException = regexp.MustCompile(`(?m)^(?:Caused by: |Exception in thread "main" )?((?:[\w$]+\.)+[\w$]*(?:Exception|Error)\b.*)`)
)

// mavenCause returns the line of Maven's log that says why it failed.
func mavenCause(logPath string) string {
	log := readFrom(logPath, 0)
	if m := mavenError.FindStringSubmatch(log); m != nil {
		return m[1]
	}
	return lastLines(log, 2)
}

// javaCause returns the root cause of the last stack trace in a JVM's log past
// offset. A JVM that could not start prints no trace, so then it is the last words.
func javaCause(logPath string, offset int64) string {
	log := readFrom(logPath, offset)
	if all := javaException.FindAllStringSubmatch(log, -1); all != nil {
		return all[len(all)-1][1]
	}
	return lastLines(log, 3)
}

func readFrom(path string, offset int64) string {
	log, err := os.ReadFile(path)
	if err != nil {
		return err.Error()
	}
	return string(log[min(offset, int64(len(log))):])
}

func lastLines(log string, n int) string {
	lines := strings.Split(strings.TrimSpace(log), "\n")
	return strings.Join(lines[max(0, len(lines)-n):], "; ")
}
