// Command pulumi-resource-bridged is a small Terraform provider behind Pulumi's real bridge. Like
// the large clouds' providers, it mixes both of Terraform's SDKs in one program.
//
//	bridged:index:Sdk, bridged:index:Framework                  Can be imported by id
//	bridged:index:SdkNoImport, bridged:index:FrameworkNoImport  Have no importer
//
// All take these inputs. The object is the file BRIDGED_DIR/NAME, and its id is its name.
//
//	name      Generated if absent. A change replaces the object
//	content   The file's content. A change updates it
//	password  Sensitive. As in most clouds, it cannot be read back
package main

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	pf "github.com/pulumi/pulumi-terraform-bridge/v3/pkg/pf/tfbridge"
	"github.com/pulumi/pulumi-terraform-bridge/v3/pkg/tfbridge"
	shim "github.com/pulumi/pulumi-terraform-bridge/v3/pkg/tfshim/sdk-v2"
	"github.com/pulumi/pulumi/sdk/v3/go/common/tokens"
)

type object = map[string]any

// The places of the two SDKs in the bridge's dispatch table.
const (
	sdkServer = iota
	frameworkServer
)

var types = []struct {
	terraform, token string
	server           int
}{
	{"bridged_sdk", "bridged:index:Sdk", sdkServer},
	{"bridged_sdk_no_import", "bridged:index:SdkNoImport", sdkServer},
	{"bridged_framework", "bridged:index:Framework", frameworkServer},
	{"bridged_framework_no_import", "bridged:index:FrameworkNoImport", frameworkServer},
}

func main() {
	ctx := context.Background()
	text := object{"type": "string"}
	properties := object{"name": text, "content": text, "password": object{"type": "string", "secret": true}}
	// The bridge's generator makes the schema and the dispatch table of a real provider, and takes
	// minutes to compile.
	schemas, servers, resources := object{}, object{}, map[string]*tfbridge.ResourceInfo{}
	for _, it := range types {
		schemas[it.token] = object{"inputProperties": properties, "properties": properties}
		servers[it.token] = it.server
		resources[it.terraform] = &tfbridge.ResourceInfo{Tok: tokens.Type(it.token)}
	}
	info := tfbridge.ProviderInfo{
		Name:         "bridged",
		Version:      "1.0.0",
		P:            pf.MuxShimWithPF(ctx, shim.NewProvider(sdkProvider()), frameworkProvider{}),
		Resources:    resources,
		MetadataInfo: tfbridge.NewProviderMetadata(encode(object{"mux": object{"resources": servers}})),
	}
	info.SetAutonaming(255, "-")
	attribution := "Based on a Terraform provider."
	pf.MainWithMuxer(ctx, "bridged", info, encode(object{"name": "bridged", "attribution": attribution, "resources": schemas}))
}

func encode(value object) []byte {
	encoded, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return encoded
}

func file(name string) string { return filepath.Join(os.Getenv("BRIDGED_DIR"), name) }

func save(name, content string) error { return os.WriteFile(file(name), []byte(content), 0o644) }

func load(name string) (content string, exists bool, err error) {
	bytes, err := os.ReadFile(file(name))
	if errors.Is(err, fs.ErrNotExist) {
		return "", false, nil
	}
	return string(bytes), true, err
}
