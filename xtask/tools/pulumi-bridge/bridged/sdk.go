package main

import (
	"context"
	"os"

	"github.com/hashicorp/terraform-plugin-sdk/v2/diag"
	"github.com/hashicorp/terraform-plugin-sdk/v2/helper/schema"
)

func sdkProvider() *schema.Provider {
	return &schema.Provider{ResourcesMap: map[string]*schema.Resource{
		"bridged_sdk":           sdkResource(&schema.ResourceImporter{StateContext: schema.ImportStatePassthroughContext}),
		"bridged_sdk_no_import": sdkResource(nil),
	}}
}

func sdkResource(importer *schema.ResourceImporter) *schema.Resource {
	write := func(_ context.Context, data *schema.ResourceData, _ any) diag.Diagnostics {
		data.SetId(data.Get("name").(string))
		return diag.FromErr(save(data.Id(), data.Get("content").(string)))
	}
	return &schema.Resource{
		SchemaVersion: 1,
		Schema: map[string]*schema.Schema{
			"name":     {Type: schema.TypeString, Required: true, ForceNew: true},
			"content":  {Type: schema.TypeString, Required: true},
			"password": {Type: schema.TypeString, Optional: true, Sensitive: true},
		},
		Importer:      importer,
		CreateContext: write,
		UpdateContext: write,
		ReadContext: func(_ context.Context, data *schema.ResourceData, _ any) diag.Diagnostics {
			content, exists, err := load(data.Id())
			if !exists {
				data.SetId("")
				return nil
			}
			_, _ = data.Set("name", data.Id()), data.Set("content", content)
			return diag.FromErr(err)
		},
		DeleteContext: func(_ context.Context, data *schema.ResourceData, _ any) diag.Diagnostics {
			return diag.FromErr(os.Remove(file(data.Get("name").(string))))
		},
	}
}
