//! Tables in and out, on disk and in S3.

use std::process::Command;

use fieldmill_tests::{Act, Process, Project, eventually, free_port, http_get};
use serde_json::json;

use crate::column;

#[test]
fn a_csv_as_people_save_it_gives_the_clean_one_s_results() {
    let project = Project::standalone();
    let read = |bytes: Vec<u8>| {
        project.write("in.csv", bytes);
        let rows = project.run("run ticket.yaml in.csv --keep team").exits(0).rows();
        ["/id", "/output/summary", "/metadata/team"].map(|pointer| column(&rows, pointer))
    };
    let clean = "id,content,team\n007,\"Café closed, why\",north\n8,Card lost,south\n";
    assert_eq!(read(clean.into()), [["007", "8"], ["Café closed,", "Card lost"], ["north", "south"]]);
    let semicolons =
        "\u{feff}Export of March\r\n\r\nID;Content;Team\r\n007;Café closed, why;north\r\n;;\r\n8;Card lost;south\r\n";
    let utf16 = semicolons.replace(';', "\t").encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!([read(semicolons.into()), read(utf16)], [read(clean.into()), read(clean.into())]);
}

#[test]
fn each_kind_of_table_reads_back_with_failures_as_rows_and_text_as_text() {
    let project = Project::standalone();
    project.tickets("in.jsonl", 3, 20);
    project.fake.behave(|call| match call.ticket() {
        Some(2) => Act::invalid(),
        Some(number) => Act::text(json!({"topic": "bug", "summary": (["007", "=1+1"][number])}).to_string()),
        None => Act::Valid,
    });
    for (name, formula) in [("out.xlsx", "=1+1"), ("out.parquet", "=1+1"), ("out.csv.gz", "'=1+1")] {
        project.run(&format!("run ticket.yaml in.jsonl -o {name}")).exits(1);
        project.run(&format!("run ticket.yaml in.jsonl -o {name}")).says("3 already done");
        let rows = project
            .run(&format!("run ticket.yaml {name} --content-column status --keep summary,status"))
            .exits(0)
            .rows();
        assert_eq!(column(&rows, "/metadata/status"), ["success", "success", "error"], "{name}");
        assert_eq!(column(&rows[..2], "/metadata/summary"), ["007", formula], "{name}");
    }
    project.write("mine.csv", "precious");
    project.run("run ticket.yaml in.jsonl -o mine.csv").exits(2).says("give another -o");
}

#[test]
fn explode_gives_a_row_for_each_item() {
    let project = Project::standalone();
    project.write("order.yaml", "model: cheap\nschema: {type: object, properties: {shop: {type: string}, lines: {type: array, items: {type: object, properties: {quantity: {type: integer}}}}}}");
    project.fake.always(r#"{"shop": "Kiosk", "lines": [{"quantity": 2}, {"quantity": 5}]}"#);
    project.tickets("in.jsonl", 1, 20);
    project.run("run order.yaml in.jsonl --explode shop -o a.csv").exits(2).says("shop");
    project.run("run order.yaml in.jsonl --explode lines -o a.csv").exits(0);
    let rows =
        project.run("run ticket.yaml a.csv --id-column item --content-column shop --keep lines.quantity,shop").rows();
    assert_eq!(column(&rows, "/metadata/lines.quantity"), ["2", "5"], "{}", project.read("a.csv"));
}

#[test]
fn with_minio_s3_is_listed_by_submit_read_by_workers_waited_for_and_written_to() {
    let (mut project, port) = (Project::fleet(), free_port());
    project.write("s3/docs/.keep", "");
    let (folder, log) = (project.path("s3"), project.path("minio.log"));
    let start = || {
        let mut command = Command::new("minio");
        command.envs([
            ("MINIO_ROOT_USER", "tester"),
            ("MINIO_ROOT_PASSWORD", "only-for-tests"),
            ("MINIO_UPDATE", "off"),
            ("MINIO_BROWSER", "off"),
        ]);
        let minio =
            Process::spawn(command.args(["server", "--address", &format!("127.0.0.1:{port}")]).arg(&folder), &log);
        eventually("MinIO to be ready", || {
            http_get(port, "/minio/health/cluster").filter(|(status, _)| *status == 200)
        });
        minio
    };
    let minio = start();
    project
        .set("AWS_ENDPOINT_URL", &format!("http://127.0.0.1:{port}"))
        .set("AWS_ACCESS_KEY_ID", "tester")
        .set("AWS_SECRET_ACCESS_KEY", "only-for-tests");
    project.tickets("in.jsonl", 2, 20);
    project.fake.always(r#"{"topic": "bug", "summary": "Read."}"#);
    project.run("run ticket.yaml in.jsonl -o s3://docs/in/notes").exits(0);
    project.run("submit ticket.yaml s3://docs/in/ --batch b").exits(2).says("store.locations");
    project.set("FIELDMILL_STORE__LOCATIONS", "s3://docs/in");
    project.run("submit ticket.yaml s3://docs/in/ --batch b").exits(0).says("1 new");

    drop(minio);
    let worker = project.worker();
    eventually("the worker to wait", || worker.process.log().contains("waiting for a document").then_some(()));
    let _minio = start();
    assert_eq!(project.until_finished("b", 1)["succeeded"], 1, "{:?}", project.results("b"));
    project.run("results b -o s3://docs/out/b.parquet").exits(0);
    assert_eq!(
        column(&project.run("run ticket.yaml s3://docs/out/b.parquet --content-column status").exits(0).rows(), "/id"),
        ["notes"]
    );
}

#[test]
fn an_ending_that_names_no_format_is_refused_before_any_call() {
    let project = Project::standalone();
    project.tickets("in.jsonl", 1, 20);
    for name in ["out.duckdb", "out.json", "out.db.gz"] {
        project.run(&format!("run ticket.yaml in.jsonl -o {name}")).exits(2).says("end the name in .jsonl");
        assert!(!project.path(name).exists());
    }
    assert_eq!(project.fake.bill().calls, 0);
}

#[test]
fn a_decimal_is_exported_with_every_digit() {
    let project = Project::standalone();
    project.write("total.yaml", "model: cheap\nschema: {total: {anyOf: [{type: number}, {type: string}]}}");
    project.tickets("in.jsonl", 2, 20);
    let totals = ["\"-1.299,50\"", "12345678901234567.89"];
    project.fake.behave(move |call| match call.ticket() {
        Some(number) => Act::text(format!("{{\"total\": {}}}", totals[number])),
        None => Act::Valid,
    });
    for (name, first) in [("out.parquet", "-1299.50"), ("out.xlsx", "-1299.5"), ("out.csv", "-1299.50")] {
        project.run(&format!("run total.yaml in.jsonl -o {name}")).exits(0);
        let rows = project.run(&format!("run ticket.yaml {name} --content-column status --keep total")).exits(0).rows();
        assert_eq!(column(&rows, "/metadata/total"), [first, "12345678901234567.89"], "{name}");
    }
}
