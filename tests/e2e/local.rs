//! The embedded model. It checks that real inference gives valid records, never that they are right.

use fieldmill_tests::Project;

#[test]
fn the_embedded_model_needs_no_key_and_no_server() {
    let project = Project::standalone();
    project.write("settings.toml", "");
    project.write(
        "city.yaml",
        "model: local\nprompt: Name the city.\nschema: {city: {type: string}, abroad: {type: boolean}}",
    );
    project.write("note.txt", "The meeting is in Lisbon.");
    let row = project.run("run city.yaml note.txt").exits(0).json();
    assert!(row["output"]["city"].is_string() && row["output"]["abroad"].is_boolean(), "{row}");
    assert!(row["usage"]["outputTokens"].as_u64() > Some(5) && row["usage"]["costUsd"] == 0.0, "{row}");
}
