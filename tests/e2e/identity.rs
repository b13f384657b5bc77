//! Ids, versions and conflicts, and going on with what release 0.1 began.

use fieldmill_tests::Project;
use serde_json::{Value, json};

use crate::column;

const LOANS: &[u8] = include_bytes!("../../crates/fieldmill-documents/fixtures/loans.xlsx");

fn write_months(project: &Project) {
    project.write("jan/invoice.txt", "January's invoice");
    project.write("feb/invoice.txt", "February's invoice");
    project.write("feb/note.txt", "A note");
}

fn sorted(rows: &[Value], pointer: &str) -> Vec<String> {
    let mut cells = column(rows, pointer);
    cells.sort();
    cells
}

#[test]
fn files_of_one_name_in_two_folders_are_each_read_once_however_the_folders_are_given() {
    let project = Project::standalone();
    write_months(&project);
    let rows = project.run("run ticket.yaml jan feb ./jan").exits(0).rows();
    assert_eq!(sorted(&rows, "/id"), ["feb/invoice.txt", "jan/invoice.txt", "note.txt"]);
    for folders in ["jan", "jan feb", "feb", "feb jan"] {
        project.run(&format!("run ticket.yaml {folders} -o out.jsonl")).exits(0);
    }
    assert_eq!(sorted(&project.read_rows("out.jsonl"), "/id"), ["feb/invoice.txt", "invoice.txt", "note.txt"]);
    assert_eq!(project.fake.bill().calls, 6);
}

#[test]
fn a_file_that_loses_its_id_to_an_earlier_one_leaves_a_trace_and_runs_with_a_version() {
    let project = Project::fleet();
    let _worker = project.worker();
    write_months(&project);
    project.run("submit ticket.yaml jan --batch b --wait").exits(0);
    project.run("submit ticket.yaml feb --batch b --wait").exits(1).says("1 in conflict").says("--version");
    assert_eq!(project.status("b")["submitted"], 3);
    assert_eq!(sorted(&project.run("results b").rows(), "/error/tag"), ["", "", "IdConflictError"]);
    project.run("submit ticket.yaml feb --batch b --version feb --wait").says("2 new");
    let rows = project.run("results b").rows();
    assert!(rows.iter().any(|row| row["version"] == "feb" && row["id"] == "invoice.txt" && row["status"] == "success"));
}

#[test]
fn a_run_that_the_first_release_began_pays_for_no_row_twice() {
    let project = Project::standalone();
    project.write("loans.xlsx", LOANS);
    project.write("rows.csv", "subject,team\nCard lost,north\nCard found,south\n");
    // Release 0.1 gave these ids and digests to the first row of each file, and wrote JSONL under any ending.
    for (input, id, digest) in [
        ("loans.xlsx", "42", "2ccddb67d15ef4c473aaf57a0fd61eb1"),
        ("rows.csv --keep team", "c587adf41eda297a9c786805da9ffa6b", "9d4b3131896d15b8ecde084dbff7b57e"),
    ] {
        let mut row = project.run(&format!("run ticket.yaml {input} --limit 1")).exits(0).json();
        (row["id"], row["digest"]) = (json!(id), json!(digest));
        project.write("out.txt", format!("{row}\n"));
        project.run(&format!("run ticket.yaml {input} -o out.txt")).exits(0).says("1 new, 1 already done");
    }
    assert!(project.fake.calls().iter().all(|call| !call.document.contains("south")));
}

#[test]
fn a_batch_that_the_first_release_began_pays_for_no_row_twice() {
    let project = Project::fleet();
    let _worker = project.worker();
    project.write("loans.xlsx", LOANS);
    project.write("first.jsonl", json!({"id": "42", "region": "North", "rate": "0.075"}).to_string());
    project.run("submit ticket.yaml first.jsonl --batch b --wait").exits(0);
    project.run("submit ticket.yaml loans.xlsx --batch b --wait").exits(0).says("1 new, 1 already done");
    assert_eq!(sorted(&project.whole_results("b", 2), "/id"), ["42", "INV-0043"]);
}
