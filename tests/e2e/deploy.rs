//! The dashboards and alerts against real Prometheus, and the chart through real Helm.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};

use fieldmill_tests::{Act, Process, Project, Server, TICKET_EXTRACTOR, eventually, free_port, http, http_get};
use serde_json::{Value, json};

fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)
}

#[test]
fn with_prometheus_every_panel_has_data_every_alert_loads_and_the_cost_is_the_ledger() {
    static HAS_FAILED_ONCE: AtomicBool = AtomicBool::new(false);
    let project = Project::fleet();
    project.settings("requests_per_minute = 1200\ntokens_per_minute = 1000000");
    project.fake.bill_details();
    project.fake.behave(|call| match call.ticket().unwrap() % 10 {
        1 if !HAS_FAILED_ONCE.swap(true, Ordering::Relaxed) => Act::down(),
        2 => Act::text("```json\n{topic: 'bug', summary: 'Mended.'}\n```"),
        _ => crate::tenth_invalid(call),
    });
    project.write("ticket.yaml", format!("{TICKET_EXTRACTOR}cache: 1h\n"));
    project.tickets("in.jsonl", 40, 100);
    let (worker, server, port) = (project.worker(), Server::start(&project), free_port());
    let (monitoring, targets) = (
        in_repository("helm/fieldmill/monitoring"),
        [worker.port, server.port].map(|port| format!("127.0.0.1:{port}")),
    );
    let scraping =
        json!({"job_name": "fieldmill", "scrape_interval": "500ms", "static_configs": [{"targets": targets}]});
    project.write(
        "prometheus.yaml",
        json!({"rule_files": [monitoring.join("alerts.yaml")], "scrape_configs": [scraping]}).to_string(),
    );
    let mut command = Command::new("prometheus");
    command
        .args(["--config.file=prometheus.yaml", &format!("--web.listen-address=127.0.0.1:{port}")])
        .current_dir(project.path(""));
    let _prometheus = Process::spawn(&mut command, &project.path("prometheus.log"));
    let query = |expression: &str| {
        let form: String =
            expression.bytes().flat_map(|byte| format!("%{byte:02x}").into_bytes()).map(char::from).collect();
        let (_, body) = http(
            port,
            "POST /api/v1/query",
            &["Content-Type: application/x-www-form-urlencoded"],
            &format!("query={form}"),
        )?;
        serde_json::from_str::<Value>(&body)
            .ok()?
            .pointer("/data/result/0/value/1")?
            .as_str()?
            .parse::<f64>()
            .ok()
            .filter(|value| value.is_finite())
    };
    eventually("the first scrape", || query("fieldmill_backlog"));
    project.run("submit ticket.yaml in.jsonl --batch paid --budget 5 --wait").exits(0);
    project.run("submit ticket.yaml in.jsonl --batch cached --wait").exits(0);

    for dashboard in std::fs::read_dir(monitoring.join("dashboards")).unwrap() {
        let dashboard: Value = serde_json::from_slice(&std::fs::read(dashboard.unwrap().path()).unwrap()).unwrap();
        for target in
            dashboard["panels"].as_array().unwrap().iter().flat_map(|panel| panel["targets"].as_array().unwrap())
        {
            let expression =
                target["expr"].as_str().unwrap().replace("$__rate_interval", "5m").replace("$__range", "5m");
            eventually(&expression, || query(&expression));
        }
    }
    let ledger = project.status("paid")["usage"]["costUsd"].as_f64().unwrap();
    for total in ["sum(fieldmill_cost_usd_total)", "sum(max by (fieldmill_batch) (fieldmill_batch_cost_usd))"] {
        eventually(total, || query(total).filter(|cost| (cost - ledger).abs() < 1e-10));
    }
    let loaded: Value = serde_json::from_str(&http_get(port, "/api/v1/rules").unwrap().1).unwrap();
    let (rules, runbook) = (
        loaded["data"]["groups"][0]["rules"].as_array().unwrap(),
        std::fs::read_to_string(in_repository("docs/deployment.md")).unwrap(),
    );
    assert_eq!(rules.len(), runbook.matches("| `Fieldmill").count());
    for rule in rules {
        assert!(runbook.contains(rule["name"].as_str().unwrap()));
        let names = rule["query"]
            .as_str()
            .unwrap()
            .split(['(', ' '])
            .filter(|word| word.starts_with("fieldmill_") || word.starts_with("gen_ai_"));
        for metric in names
            .map(|word| word.split(['{', '[', ')']).next().unwrap())
            .filter(|name| !["fieldmill_batch", "gen_ai_request_model"].contains(name))
        {
            assert!(query(metric).is_some(), "{metric}");
        }
    }
}

#[test]
fn with_helm_the_chart_lints_and_its_settings_start_the_binary() {
    let helm = |line: &str| {
        Command::new("helm").args(line.split(' ')).current_dir(in_repository("helm/fieldmill")).output().unwrap()
    };
    for values in ["-f values.yaml", "-f values-production.yaml", "--set autoscaling.kind=hpa"] {
        let linted = helm(&format!("lint --strict . {values}"));
        assert!(linted.status.success(), "{linted:?}");
    }
    assert!(!helm("template . --set worker.concurency=5").status.success());

    let (rendered, mut project) =
        (String::from_utf8(helm("template . -f values-production.yaml").stdout).unwrap(), Project::fleet());
    for (name, value) in
        rendered.lines().filter_map(|line| line.split_once("{name: ")?.1.strip_suffix("\"}")?.split_once(", value: \""))
    {
        // Only the paths and addresses belong to the pod.
        project.set(name, &value.replace("/etc/fieldmill/", "").replace("/tmp/", "").replace("0.0.0.0", "127.0.0.1"));
    }
    let settings = rendered.lines().find_map(|line| line.strip_prefix("  settings.toml: ")).unwrap();
    project.write("settings.toml", serde_json::from_str::<String>(settings).unwrap());
    let (_worker, server) = (project.worker(), Server::start(&project));
    let after = |key: &str| rendered.lines().find_map(|line| line.trim().strip_prefix(key)).unwrap();
    assert_eq!(server.get(after("url: ").split_once(":8080").unwrap().1)[after("valueLocation: ")], 0);
}

#[test]
fn init_writes_a_working_start_and_the_published_schemas_are_current() {
    let project = Project::standalone();
    project.run("init new").exits(0);
    project.run("check new/contacts.yaml new/messages.jsonl --model cheap").exits(0);
    project.run("init new").exits(2).says("exists already");
    assert!(project.run("completions bash").exits(0).stdout.contains("--max-failure-rate"));
    for name in ["extractor", "job", "result", "event"] {
        let published = std::fs::read_to_string(in_repository(&format!("schemas/{name}.json"))).unwrap();
        assert!(
            project.run(&format!("schema {name}")).stdout == published,
            "run `fieldmill schema {name} > schemas/{name}.json`"
        );
    }
}
