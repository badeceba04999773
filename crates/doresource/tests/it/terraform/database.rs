//! `examples/database` against moto. The end-to-end tests add its runner pods.

use std::time::Duration;

use pulumi_testkit::{
    loopback,
    moto::Moto,
    terraform::{AWS_SCHEMA, MOTO, RANDOM_SCHEMA},
};
use reconcile_testkit::{laws::Canary, parse_yaml};
use serde_json::{Value, json};

use super::{assert_quiet_polls, install, registry};
use crate::world::{API, APPROVE, RESOURCE, World, decoded, secret};

const PROVIDERS: &str = include_str!("../../../../../examples/database/providers.yaml");
const DEFINITION: &str = include_str!("../../../../../examples/database/definition.yaml");
const DATABASE: &str = include_str!("../../../../../examples/database/database.yaml");
const TYPED: &str = "typed.do.pulumi.com/v1alpha1";
/// That of the role which the example assumes.
const ACCOUNT: &str = "222222222222";

#[tokio::test]
async fn the_example_is_made_where_its_profile_says() {
    let pulumi = install(&[AWS_SCHEMA, RANDOM_SCHEMA, MOTO]);
    let body = Box::pin(async {
        let moto = Moto::start(pulumi.path_of(MOTO)).await;
        let (registry, packages) = registry(&pulumi, &[AWS_SCHEMA, RANDOM_SCHEMA]).await;
        // This process has the shared cluster to itself.
        let world = World::with_tools(pulumi, &[], &[("PULUMI_API", &registry)]).await;
        let mut credentials = json!(moto.env());
        credentials["AWS_DEFAULT_REGION"] = "us-east-2".into();
        world.system.apply(secret("aws", &credentials)).await;
        for (mut provider, package) in parse_yaml(PROVIDERS).into_iter().skip(1).zip(packages) {
            provider["spec"]["package"] = package.into();
            if provider["spec"].as_object_mut().unwrap().remove("runner").is_some() {
                provider["spec"]["credentialsSecretRef"] = json!({"name": "aws"});
            }
            world.cluster.apply(provider).await;
        }
        world.cluster.apply_yaml(DEFINITION).await;
        world
            .cluster
            .wait_for_condition(API, "DoCompositeDefinition", "database", "APIServed", "True")
            .await;
        world.apply_yaml(DATABASE).await;
        let patient = world.with_deadline(Duration::from_mins(5));
        let database =
            patient.wait_for_condition(TYPED, "Database", "orders", "Ready", "True").await;

        let instance = list(&moto, "rds", "describe_db_instances", "DBInstances").remove(0);
        let arn = instance["DBInstanceArn"].as_str().unwrap();
        assert!(arn.starts_with(&format!("arn:aws:rds:eu-west-1:{ACCOUNT}:")), "{arn}");
        assert_eq!(instance["TagList"], json!([{"Key": "managed-by", "Value": "fixpoint"}]));
        assert_eq!(moto.list("rds", "describe_db_instances", "DBInstances"), [] as [Value; 0]);
        let connection = world.get("v1", "Secret", "orders-database").await;
        assert_eq!(decoded(&connection, "PGHOST"), instance["Endpoint"]["Address"]);
        assert_eq!(database["status"]["outputs"]["port"], instance["Endpoint"]["Port"]);
        Canary::of(&decoded(&connection, "PGPASSWORD"))
            .assert_contained(&world, &world.controller)
            .await;
        assert_quiet_polls(&world, "orders-network").await;

        let configure = async |config: Value| {
            world.cluster.patch(API, "DoProvider", "aws", json!({"spec": {"config": config}})).await
        };
        configure(json!({"defaultTags": [{"tags": {"managed-by": "platform"}}]})).await;
        let is_retagged =
            |it: &Value| it["status"]["outputs"]["tagsAll"]["managed-by"] == "platform";
        patient.wait_for(API, RESOURCE, "orders-network", is_retagged).await;
        assert_eq!(vpcs(&moto)[0]["Tags"][0]["Value"], "platform");

        // The provider finds the network by the region in its state, whatever it is configured for.
        configure(json!({"region": "eu-north-1"})).await;
        let message = world.reason("orders-network", "Synced", "CredentialsChanged").await;
        assert!(message.contains("config.region") && message.contains(APPROVE), "{message}");

        world.delete(TYPED, "Database", "orders").await;
        patient.wait_until_gone(TYPED, "Database", "orders").await;
        assert_eq!(vpcs(&moto), [] as [Value; 0]);
        assert_eq!(list(&moto, "rds", "describe_db_instances", "DBInstances"), [] as [Value; 0]);
        assert_eq!(
            list(&moto, "rds", "describe_db_subnet_groups", "DBSubnetGroups"),
            [] as [Value; 0]
        );
    });
    loopback::run("terraform::database::the_example_is_made_where_its_profile_says", body).await;
}

/// What a call lists in [`ACCOUNT`].
fn list(moto: &Moto, service: &str, call: &str, field: &str) -> Vec<Value> {
    let role =
        json!({"RoleArn": format!("arn:aws:iam::{ACCOUNT}:role/test"), "RoleSessionName": "test"});
    let session = moto.call("sts", "assume_role", &role);
    let key = [("AWS_ACCESS_KEY_ID", session["Credentials"]["AccessKeyId"].as_str().unwrap())];
    moto.call_with(&key, service, call, &json!({}))[field].as_array().unwrap().clone()
}

fn vpcs(moto: &Moto) -> Vec<Value> {
    let mut vpcs = list(moto, "ec2", "describe_vpcs", "Vpcs");
    vpcs.retain(|vpc| vpc["IsDefault"] != true);
    vpcs
}
