package main

import (
	"context"
	"log"
	"os"
	"sync/atomic"

	proto "github.com/hashicorp/terraform-plugin-go/tfprotov6"
	"github.com/hashicorp/terraform-plugin-go/tftypes"
)

// It has one resource type, probe_thing, whose attribute tells the account that made it.
type provider struct {
	proto.ProviderServer // No test makes the other calls.
	account              tftypes.Value
	wasAsked             atomic.Bool
}

// The name of that attribute. A template can choose it, and so the schema, with a file.
func attribute() string {
	if name, err := os.ReadFile("probe-attribute"); err == nil {
		return string(name)
	}
	return "account"
}

func schemaOf(attribute proto.SchemaAttribute) *proto.Schema {
	attribute.Type = tftypes.String
	return &proto.Schema{Block: &proto.SchemaBlock{Attributes: []*proto.SchemaAttribute{&attribute}}}
}

var (
	settings = schemaOf(proto.SchemaAttribute{Name: "account", Optional: true})
	thing    = schemaOf(proto.SchemaAttribute{Name: attribute(), Computed: true})
)

func thingWith(account tftypes.Value) *proto.DynamicValue {
	object := tftypes.NewValue(thing.ValueType(), map[string]tftypes.Value{attribute(): account})
	value := must(proto.NewDynamicValue(thing.ValueType(), object))
	return &value
}

func (p *provider) GetProviderSchema(context.Context, *proto.GetProviderSchemaRequest) (*proto.GetProviderSchemaResponse, error) {
	note("schema")
	p.wasAsked.Store(true)
	return &proto.GetProviderSchemaResponse{
		Provider:           settings,
		ResourceSchemas:    map[string]*proto.Schema{"probe_thing": thing},
		ServerCapabilities: &proto.ServerCapabilities{GetProviderSchemaOptional: kind != "needs-schema"},
	}, nil
}

func (p *provider) GetResourceIdentitySchemas(context.Context, *proto.GetResourceIdentitySchemasRequest) (*proto.GetResourceIdentitySchemasResponse, error) {
	return &proto.GetResourceIdentitySchemasResponse{}, nil
}

func (p *provider) ValidateProviderConfig(context.Context, *proto.ValidateProviderConfigRequest) (*proto.ValidateProviderConfigResponse, error) {
	return &proto.ValidateProviderConfigResponse{}, nil
}

func (p *provider) ValidateResourceConfig(context.Context, *proto.ValidateResourceConfigRequest) (*proto.ValidateResourceConfigResponse, error) {
	return &proto.ValidateResourceConfigResponse{}, nil
}

func (p *provider) ConfigureProvider(_ context.Context, request *proto.ConfigureProviderRequest) (*proto.ConfigureProviderResponse, error) {
	note("configured")
	log.Printf("[INFO] the probe is configured, with TF_LOG_SDK=(%s)", os.Getenv("TF_LOG_SDK"))
	if kind == "needs-schema" && !p.wasAsked.Load() {
		panic("nobody asked for the schema")
	}
	var config map[string]tftypes.Value
	check(must(request.Config.Unmarshal(settings.ValueType())).As(&config))
	p.account = config["account"]
	return &proto.ConfigureProviderResponse{}, nil
}

func (p *provider) UpgradeResourceState(_ context.Context, request *proto.UpgradeResourceStateRequest) (*proto.UpgradeResourceStateResponse, error) {
	return &proto.UpgradeResourceStateResponse{UpgradedState: &proto.DynamicValue{JSON: request.RawState.JSON}}, nil
}

func (p *provider) ReadResource(context.Context, *proto.ReadResourceRequest) (*proto.ReadResourceResponse, error) {
	return &proto.ReadResourceResponse{NewState: thingWith(p.account)}, nil
}

func (p *provider) PlanResourceChange(_ context.Context, request *proto.PlanResourceChangeRequest) (*proto.PlanResourceChangeResponse, error) {
	planned := request.ProposedNewState
	if must(request.PriorState.IsNull()) {
		planned = thingWith(tftypes.NewValue(tftypes.String, tftypes.UnknownValue))
	}
	return &proto.PlanResourceChangeResponse{PlannedState: planned}, nil
}

func (p *provider) ApplyResourceChange(_ context.Context, request *proto.ApplyResourceChangeRequest) (*proto.ApplyResourceChangeResponse, error) {
	if must(request.PlannedState.IsNull()) {
		return &proto.ApplyResourceChangeResponse{NewState: request.PlannedState}, nil
	}
	if p.account.Equal(tftypes.NewValue(tftypes.String, "panic")) {
		panic("the probe was told to")
	}
	return &proto.ApplyResourceChangeResponse{NewState: thingWith(p.account)}, nil
}
