//! TLS, passwords, several addresses, Sentinel and `doctor`.

use std::process::Command;

use fieldmill_tests::{Act, Addresses, Project, Rabbit, Redis, eventually, free_port};
use serde_json::json;

/// Makes `ca.pem`, and `server.pem` with `server.key` for 127.0.0.1.
fn make_certificates(project: &Project) {
    let openssl = |arguments: &str| {
        let common = "req -x509 -newkey rsa:2048 -nodes -days 2 -config empty.cnf";
        let output = Command::new("openssl")
            .args(common.split(' ').chain(arguments.split(' ')))
            .current_dir(project.path(""))
            .output()
            .unwrap();
        assert!(output.status.success(), "{output:?}");
    };
    project.write("empty.cnf", "[req]\ndistinguished_name = name\n[name]\n");
    openssl("-subj /CN=test-ca -keyout ca.key -out ca.pem -addext basicConstraints=critical,CA:TRUE");
    openssl(
        "-subj /CN=server -keyout server.key -out server.pem -CA ca.pem -CAkey ca.key -addext subjectAltName=IP:127.0.0.1",
    );
}

#[test]
fn tls_passwords_and_a_list_of_broker_addresses_work() {
    let mut project = Project::standalone();
    make_certificates(&project);
    let [ca, certificate, key] =
        ["ca.pem", "server.pem", "server.key"].map(|name| project.path(name).display().to_string());
    let (amqps, rediss) = (free_port(), free_port());
    let _rabbit = Rabbit::start(&format!(
        "default_user = mill\ndefault_pass = amqp-secret\nlisteners.ssl.1 = 127.0.0.1:{amqps}\n\
         ssl_options.cacertfile = {ca}\nssl_options.certfile = {certificate}\nssl_options.keyfile = {key}\nssl_options.verify = verify_none"
    ));
    let _redis = Redis::start(&format!(
        "requirepass redis-secret\ntls-port {rediss}\ntls-cert-file {certificate}\ntls-key-file {key}\ntls-auth-clients no"
    ));
    let broker = |password: &str| {
        format!("amqps://mill:{password}@127.0.0.1:1/%2f, amqps://mill:{password}@127.0.0.1:{amqps}/%2f")
    };
    project
        .set("FIELDMILL_BROKER__URL", &broker("amqp-secret"))
        .set("FIELDMILL_REDIS__URL", &format!("rediss://:redis-secret@127.0.0.1:{rediss}"));
    let untrusted = project.run("doctor").exits(1).stdout;
    assert!(
        untrusted.contains("FAIL RabbitMQ") && untrusted.contains("FAIL Redis") && !untrusted.contains("secret"),
        "{untrusted}"
    );

    project.set("FIELDMILL_BROKER__CA_FILE", &ca).set("FIELDMILL_REDIS__CA_FILE", &ca);
    project.tickets("in.jsonl", 20, 50);
    let _worker = project.worker();
    project.run("submit ticket.yaml in.jsonl --batch b --wait").exits(0);
    project.whole_results("b", 20);
    assert!(
        !project
            .set("FIELDMILL_BROKER__URL", &broker("wrong-secret"))
            .run("results b")
            .exits(2)
            .says("RabbitMQ")
            .stderr
            .contains("secret")
    );
}

#[test]
fn a_sentinel_failover_needs_no_restart() {
    let mut master = Redis::start("repl-diskless-sync-delay 0");
    let replica = Redis::start(&format!("replicaof 127.0.0.1 {}", master.port));
    eventually("the replica to catch up", || {
        replica.query::<String>(&["INFO", "replication"]).contains("master_link_status:up").then_some(())
    });
    let sentinel = Redis::sentinel(master.port);
    let mut project = Project::on(&Addresses { redis: "redis://unused".into(), ..Addresses::shared() });
    project
        .set("FIELDMILL_REDIS__SENTINELS", &format!("redis://127.0.0.1:1,{}", sentinel.url()))
        .set("FIELDMILL_WORKER__CONCURRENCY", "10");
    project.fake.behave(|call| if call.ticket() < Some(50) { Act::Valid } else { Act::Valid.held() });
    project.tickets("in.jsonl", 100, 50);
    project.run("submit ticket.yaml in.jsonl --batch b").exits(0);
    let _worker = project.worker();
    project.fake.bill_when(|bill| bill.calls == 60);

    master.kill();
    project.fake.release();
    let status = project.until_finished("b", 100);
    assert_eq!(project.fake.bill().calls, 100);
    project.fake.bill().assert_equals([&status["usage"]]);
}

#[test]
fn doctor_says_how_to_fix_each_problem() {
    let healthy = Project::fleet();
    assert!(!healthy.run("doctor").exits(0).stdout.contains("warn"));

    let redis = Redis::start("appendonly no\nmaxmemory-policy allkeys-lru");
    let project = Project::on(&Addresses { amqp: "amqp://127.0.0.1:1".into(), redis: redis.url() });
    project.fake.play(vec![Act::error(404, json!({"code": "model_not_found"}))]);
    let report = project.run("doctor --model cheap --model sonnet").exits(1).stdout;
    for fix in [
        "`broker.url`",
        "`maxmemory-policy noeviction`",
        "`appendonly yes`",
        "check the model's name",
        "set OPENROUTER_API_KEY",
    ] {
        assert!(report.contains(fix), "{fix}: {report}");
    }
}
