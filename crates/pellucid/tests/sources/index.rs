//! Reading documents, keeping up with them, searching, and the stored format.

use std::fs;
use std::ops::ControlFlow;

use pellucid::{Index, IndexUpdate, SearchBy, SearchOptions};
use serde_json::{Value, json};

use crate::{Library, characters, encoder, fixture, with_models};

fn counts(update: &IndexUpdate) -> [usize; 5] {
    [update.added, update.changed, update.unchanged, update.removed, update.skipped]
}

/// A PDF with one line on each page.
fn pdf(pages: &[&str]) -> String {
    let kids = String::from_iter((0..pages.len()).map(|page| format!("{} 0 R ", 4 + 2 * page)));
    let mut objects = vec![
        "<< /Type /Catalog /Pages 2 0 R >>".to_owned(),
        format!("<< /Type /Pages /Kids [{kids}] /Count {} /MediaBox [0 0 600 800] >>", pages.len()),
        "<< /Type /Font /Subtype /Type1 /BaseFont /Helvetica >>".to_owned(),
    ];
    for line in pages {
        let (stream, next) = (format!("BT /F1 12 Tf 50 700 Td ({line}) Tj ET"), objects.len() + 2);
        objects.push(format!(
            "<< /Type /Page /Parent 2 0 R /Resources << /Font << /F1 3 0 R >> >> /Contents {next} 0 R >>"
        ));
        objects.push(format!("<< /Length {} >>\nstream\n{stream}\nendstream", stream.len()));
    }
    let (mut file, mut table, size) = ("%PDF-1.4\n".to_owned(), String::new(), objects.len() + 1);
    for (number, object) in (1..).zip(objects) {
        table += &format!("{:010} 00000 n \n", file.len());
        file += &format!("{number} 0 obj\n{object}\nendobj\n");
    }
    let trailer = format!("trailer\n<< /Size {size} /Root 1 0 R >>\nstartxref\n{}\n%%EOF\n", file.len());
    format!("{file}xref\n0 {size}\n0000000000 65535 f \n{table}{trailer}")
}

#[test]
fn each_format_is_read_and_says_where_a_passage_is() {
    let library = Library::of(&[
        ("a/tea.md", "# Thé\n\nIntro.\n\n## Green\n\nSencha is\nsteamed.\n"),
        (
            "page.html",
            "<script>hidden()</script><h1>Cocoa</h1><p>Beans &amp; <a href='x'>pods</a> ferment.</p>",
        ),
        ("report.pdf", &pdf(&["Nothing yet.", "Turbines spin."])),
        ("rows.jsonl", "{\"id\": 7, \"title\": \"Owls\", \"text\": \"They hoot.\"}\n"),
        ("picture.png", "not a document"),
        (".git/notes.txt", "hidden"),
    ]);
    assert_eq!(counts(&library.update()), [4, 0, 0, 0, 0]);
    let found = |word| {
        let [passage] = &library.search(word, SearchBy::Words)[..] else {
            panic!("{word} is not in one passage")
        };
        [passage.place(), passage.heading.clone(), passage.text.clone()]
    };
    assert_eq!(found("steaming"), ["a/tea.md:7-8", "Thé > Green", "Sencha is\nsteamed."]);
    assert_eq!(found("pods"), ["page.html", "Cocoa", "Beans & pods ferment."]);
    assert_eq!(found("turbine"), ["report.pdf, page 2", "", "Turbines spin."]);
    assert_eq!(found("owl"), ["7", "Owls", "They hoot."]);
    assert!(library.having("hidden").is_empty());
}

#[test]
fn offsets_count_the_characters_of_the_document() {
    let text = format!("語 🙂 é\n\n{}", fs::read_to_string(fixture("prose.txt")).unwrap());
    let library = Library::of(&[("prose.txt", &text)]);
    assert!(library.update().passages > 8);
    for passage in library.search("anything", SearchBy::Meaning) {
        assert_eq!(characters(&text, passage.start, passage.end), passage.text);
    }
}

#[test]
fn what_cannot_be_read_is_named_and_skipped() {
    let library = Library::of(&[
        ("good.txt", "Fine."),
        ("blank.md", " \n"),
        ("broken.pdf", "%PDF-1.4 and no more"),
        ("scan.pdf", &pdf(&[""])),
        ("rows.jsonl", "{\"id\": 1, \"text\": \"One.\"}\n{\"id\": 1, \"text\": \"Again.\"}\n{\"id\": 2}\n"),
    ]);
    let update = library.update();
    assert_eq!(counts(&update), [2, 0, 0, 0, 5]);
    for part in ["blank.md has no text", "broken.pdf", "scan.pdf has no text", "line 2", "line 3"] {
        assert!(
            update.warnings.iter().any(|warning| warning.contains(part)),
            "{part}: {:?}",
            update.warnings
        );
    }
}

#[test]
fn an_update_does_what_changed_and_ends_as_a_fresh_index_would() {
    let library = Library::of(&[("a.txt", "Red apples."), ("b.txt", "Red bricks."), ("c.txt", "Red cars.")]);
    library.update();
    let before = fs::read(library.index.path()).unwrap();
    assert_eq!(counts(&library.update()), [0, 0, 3, 0, 0]);
    assert!(fs::read(library.index.path()).unwrap() == before);

    let now = [("a.txt", "Green pears."), ("c.txt", "Red cars."), ("d.txt", "Red doors.")];
    now.iter().for_each(|(name, text)| library.write(name, text));
    fs::remove_file(library.path("b.txt")).unwrap();
    assert_eq!(counts(&library.update()), [1, 1, 1, 1, 0]);
    assert!(library.having("apples bricks").is_empty());
    let fresh = Library::of(&now);
    fresh.update();
    for by in [SearchBy::Words, SearchBy::Meaning, SearchBy::Hybrid] {
        assert_eq!(library.search("red pears", by), fresh.search("red pears", by));
    }
}

#[test]
fn documents_of_one_name_from_two_folders_are_both_kept() {
    let library = Library::of(&[("one/notes.txt", "First words."), ("two/notes.txt", "Second words.")]);
    library.index.update(&[library.path("one")]).unwrap();
    library.index.update(&[library.path("two")]).unwrap();
    assert_eq!(library.having("words").len(), 2);
    assert_eq!(
        counts(&library.index.update(&[library.path("two"), library.path("one")]).unwrap()),
        [0, 0, 2, 0, 0]
    );
}

#[test]
fn a_stopped_update_goes_on_from_about_there() {
    let rows = String::from_iter(
        (0..600).map(|id| format!("{}\n", json!({"id": id, "text": format!("Row {id}.")}))),
    );
    let library = Library::of(&[("rows.jsonl", &rows)]);
    let stop = |is_half_done| if is_half_done { ControlFlow::Break(()) } else { ControlFlow::Continue(()) };
    assert!(library.index.update_with(&[library.path("")], |at| stop(2 * at.done > at.total)).is_err());
    let update = library.update();
    assert!(update.unchanged > 200 && update.added + update.unchanged == 600, "{update:?}");
}

#[test]
fn a_query_is_text() {
    let library = Library::of(&[("cats.txt", "Cats purr."), ("dogs.txt", "Dogs bark.")]);
    library.update();
    for query in [
        "cats NOT dogs",
        "cats AND dogs",
        "\"cats dogs",
        "NEAR(cats dogs, 0)",
        "text:cats -dogs^",
        "cats\0dogs",
    ] {
        assert_eq!(library.having(query), ["cats.txt", "dogs.txt"], "{query}");
    }
    assert!(
        ["ca*", "*", "\"", "'; DROP TABLE words; --"].iter().all(|query| library.having(query).is_empty())
    );
    for query in [" ".to_owned(), "a".repeat(10_001)] {
        assert_eq!(
            library.index.search(&query, &SearchOptions::default()).unwrap_err().param(),
            Some("query")
        );
    }
}

#[test]
fn scores_are_a_cosine_a_fused_rank_and_the_rerankers() {
    let library = Library::of(&[("a.txt", "Cats purr."), ("b.txt", "Dogs bark."), ("c.txt", "Fish swim.")]);
    library.update();
    let (near, fused) =
        (library.search("Dogs bark.", SearchBy::Meaning), library.search("Dogs bark.", SearchBy::Hybrid));
    assert!(near[0].document == "b.txt" && (near[0].score - 1.0).abs() < 1e-6);
    assert_eq!(Vec::from_iter(fused.iter().map(|it| it.score)), [2.0 / 61.0, 1.0 / 62.0, 1.0 / 63.0]);

    let reranked = library.index.search("Who barks?", &SearchOptions::default()).unwrap();
    let texts = Vec::from_iter(reranked.iter().map(|it| &it.text));
    let scores = library.index.reranker().unwrap().score("Who barks?", &texts).unwrap().scores;
    assert!(scores.len() == 3 && scores.is_sorted_by(|a, b| a >= b));
    assert_eq!(Vec::from_iter(reranked.iter().map(|it| it.score)), scores);
}

#[test]
fn the_first_format_gives_its_recorded_results() {
    let index = with_models(Index::open(fixture("indexes/v1.index")).unwrap());
    let recorded: Vec<Value> =
        serde_json::from_slice(&fs::read(fixture("indexes/v1.json")).unwrap()).unwrap();
    assert_eq!(recorded.len(), 3);
    for search in recorded {
        let options = SearchOptions::default()
            .with_rerank(false)
            .with_by(serde_json::from_value(search["by"].clone()).unwrap());
        assert_eq!(
            json!(index.search(search["query"].as_str().unwrap(), &options).unwrap()),
            search["passages"]
        );
    }
}

#[test]
fn a_file_that_is_refused_is_left_untouched() {
    let library = Library::of(&[("a.txt", "Words.")]);
    let refused = |name: &str, embedder: &str, words: &str| {
        let (path, embedder) = (library.folder.path().join(name), encoder(embedder).load_embedder().unwrap());
        let before = fs::read(&path).unwrap();
        let update = || Index::open_or_create(&path)?.with_embedder(embedder)?.update(&[library.path("")]);
        let error = update().unwrap_err();
        assert!(error.to_string().contains(words), "{error}");
        assert!(fs::read(&path).unwrap() == before);
    };
    library.update();
    refused("index", "xlm-roberta", "whose vectors cannot be compared");
    rusqlite::Connection::open(library.index.path()).unwrap().pragma_update(None, "user_version", 2).unwrap();
    refused("index", "bert", "format 2");
    refused("docs/a.txt", "bert", "not a pellucid index");
    fs::copy(fixture("stores/v1.db"), library.folder.path().join("runs.db")).unwrap();
    refused("runs.db", "bert", "not a pellucid index");
}
