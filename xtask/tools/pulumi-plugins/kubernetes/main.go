// Command pulumi-resource-kubernetes serves Pulumi's Kubernetes provider.
//
// The provider's own main package embeds generated files that its module lacks.
package main

import (
	_ "embed"

	"github.com/pulumi/pulumi-kubernetes/provider/v4/pkg/provider"
	"github.com/pulumi/pulumi-kubernetes/provider/v4/pkg/version"
)

// The file here is a placeholder: the installer builds with the module's schema in its place.
//
//go:embed schema.json
var schema []byte

func main() {
	provider.Serve("kubernetes", version.Version, schema, nil)
}
