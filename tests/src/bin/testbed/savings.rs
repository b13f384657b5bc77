//! What each cost lever saves on one made-up workload, at the fake's prices.

use fieldmill_tests::{Act, Addresses, Project, TICKET_EXTRACTOR};
use serde_json::json;

const DOCUMENTS: usize = 1000;

pub fn compare(addresses: &Addresses) {
    let project = Project::on(addresses);
    project.settings("[[models]]\nalias = 'other'\ninput_price = 1.0\noutput_price = 6.0\n[worker]\ngather_seconds = 1\npoll_seconds = 1");
    // A fifth of the tickets are repeats, and the cheap model cannot do a tenth of them.
    project.fake.behave(|call| {
        if call.model == "m" && call.ticket().is_some_and(|number| number % 10 == 0) {
            Act::invalid()
        } else {
            Act::Valid
        }
    });
    let ticket = |id: usize| json!({"id": id, "content": format!("ticket {} {}", id % (DOCUMENTS / 5 * 4), "my card was declined ".repeat(100))});
    project.write("in.jsonl", (0..DOCUMENTS).map(|id| ticket(id).to_string() + "\n").collect::<String>());
    let (_worker, mut plain) = (project.worker(), None);
    for (name, model, keys) in [
        ("plain", "other", ""),
        ("cache", "other", "cache: 1d"),
        ("cascade", "[cheap, other]", "maxRetries: 1"),
        ("flex", "other", "tier: flex"),
        ("batch", "other", "tier: batch"),
        ("together", "[cheap, other]", "maxRetries: 1\ncache: 1d\ntier: flex"),
    ] {
        project.write("ticket.yaml", TICKET_EXTRACTOR.replace("cheap", model) + keys);
        project.run(&format!("submit ticket.yaml in.jsonl --batch {name} --wait")).exits(0);
        let cost = project.status(name)["usage"]["costUsd"].as_f64().unwrap();
        println!("{name:10}${cost:.3}, {:3.0}% saved", 100.0 * (1.0 - cost / *plain.get_or_insert(cost)));
    }
}
