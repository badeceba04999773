//! The `aws` provider against moto. It is one test, since the provider is slow to start.

use pulumi_testkit::{
    loopback,
    moto::Moto,
    terraform::{AWS_SCHEMA, MOTO},
};
use serde_json::{Value, json};

use super::{assert_quiet_polls, install, rebuild, resource, start};
use crate::world::{
    API, APPROVE, EXTERNAL_NAME, RESOURCE, World, annotated, id, password_from, secret,
};

#[tokio::test]
async fn nothing_is_lost_doubled_or_leaked() {
    let pulumi = install(&[AWS_SCHEMA, MOTO]);
    let body = Box::pin(async {
        let moto = Moto::start(pulumi.path_of(MOTO)).await;
        let mut world = start(pulumi, AWS_SCHEMA, json!(moto.env())).await;
        // The provider waits over a minute for it, and the rest runs meanwhile.
        order_database(&world).await;
        create_update_and_replace(&world, &moto).await;
        adopt(&world, &moto).await;
        fail_half_way(&world, &moto).await;
        assert!(!world.synced("db").await.to_string().contains("hunter22"));

        rebuild(&mut world, &["vpc", "parameter", "db"]).await;
        delete(&world, &moto).await;
    });
    loopback::run("terraform::aws::nothing_is_lost_doubled_or_leaked", body).await;
}

async fn order_database(world: &World) {
    world.apply(secret("login", &json!({"password": "hunter22"}))).await;
    let properties = json!({
        "identifier": "orders", "engine": "postgres", "instanceClass": "db.t3.micro",
        "allocatedStorage": 20, "username": "app", "finalSnapshotIdentifier": "orders-last",
    });
    let spec = json!({"properties": properties, "valuesFrom": password_from("login")});
    world.apply(resource("aws:index/dbInstance:DbInstance", "db", spec)).await;
    world.reason("db", "Ready", "Creating").await;
}

/// The id, range and tag of each VPC but the default one.
fn vpcs(moto: &Moto) -> Value {
    let all = moto.list("ec2", "describe_vpcs", "Vpcs");
    let ours = all.iter().filter(|vpc| vpc["IsDefault"] != true);
    ours.map(|vpc| json!([vpc["VpcId"], vpc["CidrBlock"], vpc["Tags"][0]["Value"]])).collect()
}

async fn create_update_and_replace(world: &World, moto: &Moto) {
    let vpc = |range, team| {
        let properties = json!({"cidrBlock": range, "tags": {"team": team}});
        resource("aws:index/vpc:Vpc", "vpc", json!({"properties": properties}))
    };
    let made = world.provision(vpc("10.1.0.0/16", "red")).await;
    assert_quiet_polls(world, "vpc").await;
    world.provision(vpc("10.1.0.0/16", "blue")).await;

    world.apply(vpc("10.2.0.0/16", "blue")).await;
    assert!(world.reason("vpc", "Ready", "ReplacementRequired").await.contains("cidrBlock"));
    assert_eq!(vpcs(moto), json!([[id(&made), "10.1.0.0/16", "blue"]]));
    world.annotate("vpc", APPROVE, "3").await;
    let replaced = world.synced("vpc").await;
    assert_eq!(vpcs(moto), json!([[id(&replaced), "10.2.0.0/16", "blue"]]));
}

async fn adopt(world: &World, moto: &Moto) {
    let theirs = json!({"Name": "colour", "Type": "String", "Value": "red"});
    moto.call("ssm", "put_parameter", &theirs);
    let naming = |name, properties| {
        let spec = json!({"properties": properties});
        let manifest = resource("aws:index/ssmParameter:SsmParameter", name, spec);
        annotated(manifest, EXTERNAL_NAME, "colour")
    };
    let wanted = |value| json!({"name": "colour", "type": "String", "value": value});
    world.apply(naming("typo", json!({"name": "color", "type": "String", "value": "x"}))).await;
    world.reason("typo", "Ready", "ReplacementRequired").await;
    world.destroy("typo").await;

    assert_eq!(id(&world.provision(naming("parameter", wanted("green"))).await), "colour");
    world.apply(naming("copy", wanted("black"))).await;
    world.reason("copy", "Ready", "AlreadyManaged").await;
    world.destroy("copy").await;
    let found = &moto.call("ssm", "get_parameter", &json!({"Name": "colour"}))["Parameter"];
    assert_eq!([&found["Value"], &found["Version"]], [&json!("green"), &json!(2)]);
}

/// The provider makes the gateway, and then cannot attach it.
async fn fail_half_way(world: &World, moto: &Moto) {
    let properties = json!({"vpcId": "vpc-00000000000000000", "timeouts": {"create": "2s"}});
    let spec = json!({"properties": properties});
    world.apply(resource("aws:index/internetGateway:InternetGateway", "gateway", spec)).await;
    let message = world.reason("gateway", "Ready", "CreatePending").await;
    assert!(message.contains("vpc-00000000000000000"), "{message}");

    let gateways = || moto.list("ec2", "describe_internet_gateways", "InternetGateways");
    let [left] = &gateways()[..] else { panic!("the create was repeated") };
    world.respecify("gateway", json!({"properties": {"vpcId": null}})).await;
    world.annotate("gateway", EXTERNAL_NAME, left["InternetGatewayId"].clone()).await;
    assert_eq!(world.synced("gateway").await["status"]["id"], left["InternetGatewayId"]);
    world.destroy("gateway").await;
    assert_eq!(gateways(), [] as [Value; 0]);
}

async fn delete(world: &World, moto: &Moto) {
    // It takes the provider a minute, and the rest runs meanwhile.
    world.delete(API, RESOURCE, "db").await;
    assert_quiet_polls(world, "vpc").await;
    for name in ["vpc", "parameter"] {
        world.destroy(name).await;
    }
    assert_eq!(vpcs(moto), json!([]));
    assert_eq!(moto.list("ssm", "describe_parameters", "Parameters"), [] as [Value; 0]);

    world.wait_until_gone(API, RESOURCE, "db").await;
    assert_eq!(moto.list("rds", "describe_db_instances", "DBInstances"), [] as [Value; 0]);
    let snapshots = moto.list("rds", "describe_db_snapshots", "DBSnapshots");
    assert!(
        snapshots.iter().any(|it| it["DBSnapshotIdentifier"] == "orders-last"),
        "{snapshots:?}"
    );
}
