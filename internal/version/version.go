// Package version names this build.
package version

import "runtime/debug"

// stamp is set by the release build's linker flags.
var stamp string

// String returns the release's version, or what the Go toolchain knows of this build.
func String() string {
	if stamp != "" {
		return stamp
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "devel"
}
