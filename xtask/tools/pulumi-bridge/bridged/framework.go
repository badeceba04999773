package main

import (
	"context"
	"os"

	"github.com/hashicorp/terraform-plugin-framework/datasource"
	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/provider"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/planmodifier"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/stringplanmodifier"
	"github.com/hashicorp/terraform-plugin-framework/tfsdk"
	tf "github.com/hashicorp/terraform-plugin-framework/types"
)

type frameworkProvider struct{}

func (frameworkProvider) Metadata(_ context.Context, _ provider.MetadataRequest, resp *provider.MetadataResponse) {
	resp.TypeName = "bridged"
}

func (frameworkProvider) Schema(context.Context, provider.SchemaRequest, *provider.SchemaResponse) {}

func (frameworkProvider) Configure(context.Context, provider.ConfigureRequest, *provider.ConfigureResponse) {
}

func (frameworkProvider) DataSources(context.Context) []func() datasource.DataSource { return nil }

func (frameworkProvider) Resources(context.Context) []func() resource.Resource {
	return []func() resource.Resource{
		func() resource.Resource { return importable{"bridged_framework"} },
		func() resource.Resource { return frameworkResource("bridged_framework_no_import") },
	}
}

type frameworkResource string

type importable struct{ frameworkResource }

type model struct {
	ID       tf.String `tfsdk:"id"`
	Name     tf.String `tfsdk:"name"`
	Content  tf.String `tfsdk:"content"`
	Password tf.String `tfsdk:"password"`
}

func (r frameworkResource) Metadata(_ context.Context, _ resource.MetadataRequest, resp *resource.MetadataResponse) {
	resp.TypeName = string(r)
}

func (frameworkResource) Schema(_ context.Context, _ resource.SchemaRequest, resp *resource.SchemaResponse) {
	resp.Schema.Attributes = map[string]schema.Attribute{
		"id":       schema.StringAttribute{Computed: true, PlanModifiers: []planmodifier.String{stringplanmodifier.UseStateForUnknown()}},
		"name":     schema.StringAttribute{Required: true, PlanModifiers: []planmodifier.String{stringplanmodifier.RequiresReplace()}},
		"content":  schema.StringAttribute{Required: true},
		"password": schema.StringAttribute{Optional: true, Sensitive: true},
	}
}

func (frameworkResource) Create(ctx context.Context, req resource.CreateRequest, resp *resource.CreateResponse) {
	resp.Diagnostics = write(ctx, req.Plan, &resp.State)
}

func (frameworkResource) Update(ctx context.Context, req resource.UpdateRequest, resp *resource.UpdateResponse) {
	resp.Diagnostics = write(ctx, req.Plan, &resp.State)
}

func (frameworkResource) Read(ctx context.Context, req resource.ReadRequest, resp *resource.ReadResponse) {
	var it model
	resp.Diagnostics = req.State.Get(ctx, &it)
	content, exists, err := load(it.ID.ValueString())
	if !exists {
		resp.State.RemoveResource(ctx)
		return
	}
	it.Name, it.Content = it.ID, tf.StringValue(content)
	resp.Diagnostics.Append(append(failure(err), resp.State.Set(ctx, it)...)...)
}

func (frameworkResource) Delete(ctx context.Context, req resource.DeleteRequest, resp *resource.DeleteResponse) {
	var it model
	resp.Diagnostics = req.State.Get(ctx, &it)
	resp.Diagnostics.Append(failure(os.Remove(file(it.Name.ValueString())))...)
}

func (importable) ImportState(ctx context.Context, req resource.ImportStateRequest, resp *resource.ImportStateResponse) {
	resource.ImportStatePassthroughID(ctx, path.Root("id"), req, resp)
}

func write(ctx context.Context, plan tfsdk.Plan, state *tfsdk.State) diag.Diagnostics {
	var it model
	if problems := plan.Get(ctx, &it); problems.HasError() {
		return problems
	}
	it.ID = it.Name
	return append(failure(save(it.Name.ValueString(), it.Content.ValueString())), state.Set(ctx, it)...)
}

func failure(err error) diag.Diagnostics {
	if err == nil {
		return nil
	}
	return diag.Diagnostics{diag.NewErrorDiagnostic(err.Error(), "")}
}
