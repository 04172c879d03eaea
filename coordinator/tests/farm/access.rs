//! Who may call what, and whom clients believe.

use proto::*;
use shaderfarm_coordinator::{Identity, Listener, Options, Server, Store, make_secrets, read_text};
use tonic::transport::Channel;
use tonic::{Code, Request};

use crate::support::{Farm, device, introduction};

const READS: &str = "Ping GetCampaign ListCampaigns GetBacklog ListFindings GetFinding Export \
    OpenDashboard ListAgents ListCalibrations";

/// Every call in the schema, with the role that should suffice for it.
fn calls() -> Vec<(String, Role)> {
    let control = include_str!("../../../proto/schema/control.proto");
    let work = include_str!("../../../proto/schema/work.proto");
    let mut calls = Vec::new();
    for (service, schema) in [("Control", control), ("Work", work)] {
        for line in schema
            .lines()
            .filter_map(|line| line.trim().strip_prefix("rpc "))
        {
            let name = line.split('(').next().unwrap();
            let role = match service {
                "Work" => Role::Agent,
                _ if READS.split(' ').any(|read| read == name) => Role::Viewer,
                _ => Role::Operator,
            };
            calls.push((format!("/shaderfarm.{service}/{name}"), role));
        }
    }
    calls
}

/// An empty message is a valid one of any type.
async fn call(channel: &Channel, path: &str, token: Option<&str>) -> Code {
    let mut request = Request::new(Nothing {});
    if let Some(token) = token {
        request
            .metadata_mut()
            .insert("authorization", format!("Bearer {token}").parse().unwrap());
    }
    let mut client = tonic::client::Grpc::new(channel.clone());
    client.ready().await.unwrap();
    let codec = tonic_prost::ProstCodec::<Nothing, Nothing>::default();
    let answer = client.unary(request, path.parse().unwrap(), codec).await;
    answer.map_or_else(|status| status.code(), |_| Code::Ok)
}

async fn create(farm: &Farm, name: &str, role: Role) -> String {
    let request = TokenRequest {
        name: name.into(),
        role: role.into(),
    };
    farm.control()
        .create_token(request)
        .await
        .unwrap()
        .into_inner()
        .token
}

#[tokio::test]
async fn each_call_refuses_no_token_a_wrong_one_a_revoked_one_and_the_wrong_role() {
    let farm = Farm::new().await;
    let revoked = create(&farm, "gone", Role::Operator).await;
    farm.control()
        .revoke_token(TokenName {
            name: "gone".into(),
        })
        .await
        .unwrap();
    let mut tokens = Vec::new();
    for &role in Role::ALL {
        tokens.push((role, create(&farm, role.name(), role).await));
    }
    let farm = farm.restart().await;
    let channel = Channel::from_shared(farm.server.address().url.clone())
        .unwrap()
        .connect_lazy();
    assert!(calls().len() > 25);
    for (path, needed) in calls() {
        for token in [None, Some(""), Some(&tokens[2].1[1..]), Some(&revoked)] {
            assert_eq!(
                call(&channel, &path, token).await,
                Code::Unauthenticated,
                "{path}"
            );
        }
        for (role, token) in &tokens {
            let code = call(&channel, &path, Some(token)).await;
            let allowed = *role == needed || *role == Role::Operator;
            assert_eq!(code != Code::PermissionDenied, allowed, "{path} as {role}");
            assert!(
                ![Code::Unauthenticated, Code::Unimplemented].contains(&code),
                "{path}"
            );
        }
    }
    let records = std::fs::read(farm.folder.path().join("sled/db")).unwrap();
    let records = String::from_utf8_lossy(&records);
    let token = &tokens[0].1;
    assert!(records.contains(&fingerprint(token.as_bytes())) && !records.contains(token));
}

fn start(folder: &std::path::Path, options: Options) -> Server {
    Server::start(Store::open(folder).unwrap(), options).unwrap()
}

async fn join(url: &str, token: &str, authorities: Option<&str>) -> Result<(), tonic::Status> {
    let access = Access::trusting(url, token, authorities).unwrap();
    access
        .work()
        .join(introduction(1, &device("a", "1")))
        .await
        .map(drop)
}

#[tokio::test]
async fn a_token_opens_its_own_coordinator_and_is_not_shown_to_another() {
    let folders = [(); 2].map(|()| tempfile::tempdir().unwrap());
    let tls = || Options {
        tls: true,
        ..Options::default()
    };
    let [ours, other] = folders.each_ref().map(|folder| start(folder.path(), tls()));
    let token = read_text(ours.join_token_file().unwrap()).unwrap();
    let url = &ours.address().url;
    join(url, &token, None).await.unwrap();
    assert!(is_untrusted(
        &join(&other.address().url, &token, None).await.unwrap_err()
    ));
    assert!(is_untrusted(
        &join(url, secret(&token), None).await.unwrap_err()
    ));
    let certificate = read_text(&folders[0].path().join("tls.crt")).unwrap();
    join(url, secret(&token), Some(&certificate)).await.unwrap();
    join(&url.replace("https", "http"), &token, None)
        .await
        .unwrap_err();
}

#[tokio::test]
async fn nothing_leaves_loopback_in_the_clear() {
    assert!(Listener::bind("0.0.0.0:0".parse().unwrap(), None).is_err());
    assert!(matches!(
        Access::new("http://farm.invalid:1", "t"),
        Err(InvalidAccess::Plain(_))
    ));
    assert_eq!(
        Access::new("farm.invalid:1", "t").unwrap().url(),
        "https://farm.invalid:1"
    );
}

#[tokio::test]
async fn a_token_outlives_the_renewal_of_the_operators_own_certificate() {
    let folder = tempfile::tempdir().unwrap();
    let mut params = rcgen::CertificateParams::default();
    params.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
    let authority =
        rcgen::CertifiedIssuer::self_signed(params, rcgen::KeyPair::generate().unwrap()).unwrap();
    let serve = |store: &str| {
        let key = rcgen::KeyPair::generate().unwrap();
        let params = rcgen::CertificateParams::new(["127.0.0.1".into()]).unwrap();
        let [chain, secret] = ["chain", "key"].map(|name| folder.path().join(name));
        let pem = params.signed_by(&key, &authority).unwrap().pem();
        std::fs::write(&chain, format!("\u{feff}{}", pem.replace('\n', "\r\n"))).unwrap();
        std::fs::write(&secret, key.serialize_pem()).unwrap();
        let identity = Some(Identity::own(&chain, &secret).unwrap());
        start(
            &folder.path().join(store),
            Options {
                identity,
                ..Options::default()
            },
        )
    };
    let first = serve("first");
    let token = first.address().token.clone();
    join(&first.address().url, &token, None).await.unwrap();
    std::fs::create_dir(folder.path().join("renewed")).unwrap();
    std::fs::write(Store::token_file(&folder.path().join("renewed")), &token).unwrap();
    let renewed = serve("renewed");
    let url = &renewed.address().url;
    join(url, &token, Some(&authority.pem())).await.unwrap();
    assert!(is_untrusted(&join(url, &token, None).await.unwrap_err()));
}

#[tokio::test]
async fn provisioned_secrets_work_from_the_first_start_and_can_be_revoked() {
    let folder = tempfile::tempdir().unwrap();
    let secrets = folder.path().join("secrets");
    let files = make_secrets(&secrets).unwrap();
    let [agent, viewer, operator] = [0, 1, 2].map(|role| read_text(&files[role]).unwrap());
    assert_eq!(make_secrets(&secrets).unwrap(), files);
    let options = Options {
        secrets: Some(secrets),
        ..Options::default()
    };
    let server = start(&folder.path().join("store"), options);
    let url = &server.address().url;
    join(url, &agent, None).await.unwrap();
    assert_eq!(
        join(url, &viewer, None).await.unwrap_err().code(),
        Code::PermissionDenied
    );
    let name = TokenName {
        name: "agent.token".into(),
    };
    Access::new(url, &operator)
        .unwrap()
        .control()
        .revoke_token(name)
        .await
        .unwrap();
    assert_eq!(
        join(url, &agent, None).await.unwrap_err().code(),
        Code::Unauthenticated
    );
}
