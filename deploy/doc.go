// Package deploy has no code. Its tests hold the sample config, the Helm chart
// and the release script to what the rest of tarry does.
package deploy
