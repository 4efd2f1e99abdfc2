//! Which sentences back an answer, and how well.
//!
//! Two things speak for a sentence: the reranker finds that it answers the question, and it holds the answer's claims.
//! A claim is a word of the answer that the question did not bring.

use pellucid_engine::{Reranker, Result};
use serde_json::Value;

use super::Citation;
use crate::cut::with_heading;
use crate::search::Passage;
use crate::sentences::sentences;
use crate::words::{stems, stems_in_order};

const MOST_CITATIONS: usize = 4;
/// What holding all of the claims is worth, in the reranker's logits.
const CLAIMS_WORTH: f64 = 4.0;
/// A second sentence is cited, though it holds no further claim, if it is within this of the first.
const RUNNER_UP_MARGIN: f64 = 6.0;
/// Any later one must hold this share of the claims for the first time.
const LEAST_NEW_SHARE: f64 = 0.15;
/// A sentence's weight falls by a factor of e for each so many logits that it lies under the best.
const WEIGHT_SCALE: f64 = 6.0;
/// The support of an answer without claims, such as "yes", which no words can check.
const UNCHECKED: f64 = 0.25;
/// What support loses when every claim stands [`FAR`] words or more from the question's.
const DISTANCE_COST: f64 = 0.25;
const FAR: usize = 8;

/// A sentence of a source.
#[derive(Clone, Debug)]
pub(super) struct Sentence {
    /// Its passage's place among the sources.
    pub source: usize,
    citation: Citation,
    /// Its own and its heading's, sorted.
    stems: Vec<String>,
    /// The reranker's logit for it as an answer to the question.
    relevance: f64,
}

pub(super) fn scored_sentences(
    reranker: &Reranker,
    question: &str,
    sources: &[Passage],
) -> Result<Vec<Sentence>> {
    let (mut citations, mut texts) = (Vec::new(), Vec::new());
    for (source, passage) in sources.iter().enumerate() {
        let mut ranges = sentences(&passage.text);
        // A fence and a table's rule say nothing.
        ranges.retain(|range| {
            let text = &passage.text[range.clone()];
            text.contains(char::is_alphanumeric) && !text.starts_with("```")
        });
        for range in ranges {
            let (before, quote) = (&passage.text[..range.start], &passage.text[range]);
            let start = passage.start + before.chars().count();
            let line = passage.lines.map(|[first, _]| first + before.matches('\n').count());
            let citation = Citation {
                document: passage.document.clone(),
                start,
                end: start + quote.chars().count(),
                quote: quote.to_owned(),
                lines: line.map(|first| [first, first + quote.matches('\n').count()]),
                page: passage.page,
            };
            citations.push((source, citation));
            texts.push(with_heading(&passage.heading, quote));
        }
    }
    let scored = citations.into_iter().zip(&texts).zip(reranker.score(question, &texts)?.logits);
    Ok(scored
        .map(|(((source, citation), text), logit)| Sentence {
            source,
            citation,
            stems: stems(text),
            relevance: logit.into(),
        })
        .collect())
}

/// From 0 to 1: midway, in logits, between the best passage's score and its best sentence's. A passage can score
/// high for being on the subject, though no sentence of it answers.
pub(super) fn relevance(best: &Passage, sentences: &[Sentence]) -> f64 {
    let own = &sentences[..sentences.partition_point(|sentence| sentence.source == 0)];
    let Some(sentence) = most_relevant(own) else { return best.score };
    let logit = f64::midpoint(libm::log(best.score / (1.0 - best.score)), sentence.relevance);
    1.0 / (1.0 + libm::exp(-logit))
}

fn most_relevant(sentences: &[Sentence]) -> Option<&Sentence> {
    sentences.iter().max_by(|a, b| a.relevance.total_cmp(&b.relevance))
}

/// The citations of an answer, best first, and its support.
pub(super) fn cite(question: &str, answer: &str, sentences: &[Sentence]) -> (Vec<Citation>, f64) {
    let asked = stems(question);
    let mut claims = stems(&values_of(answer));
    claims.retain(|stem| !asked.contains(stem) && stem != "yes" && stem != "no");
    let share = |sentence: &Sentence, among: &[String]| {
        among.iter().filter(|claim| sentence.holds(claim)).count() as f64 / claims.len().max(1) as f64
    };
    let merit = |sentence: &Sentence| sentence.relevance + CLAIMS_WORTH * share(sentence, &claims);
    let mut ranked = Vec::from_iter(sentences.iter().map(|sentence| (merit(sentence), sentence)));
    ranked.sort_by(|a, b| b.0.total_cmp(&a.0));

    let (mut citations, mut open) = (Vec::<Citation>::new(), claims.clone());
    for &(merit, sentence) in &ranked {
        let is_runner_up = citations.len() < 2 && merit >= ranked[0].0 - RUNNER_UP_MARGIN;
        let is_repeat = citations.iter().any(|cited| cited.quote == sentence.citation.quote);
        if citations.len() < MOST_CITATIONS
            && !is_repeat
            && (is_runner_up || share(sentence, &open) >= LEAST_NEW_SHARE)
        {
            citations.push(sentence.citation.clone());
            open.retain(|claim| !sentence.holds(claim));
        }
    }
    (citations, if answer.trim().is_empty() { 0.0 } else { support(&asked, &claims, sentences) })
}

/// The mean, over the claims, of the weight of the most relevant sentence that holds each, less the cost of distance.
fn support(asked: &[String], claims: &[String], sentences: &[Sentence]) -> f64 {
    let Some(best) = most_relevant(sentences) else { return 0.0 };
    if claims.is_empty() {
        return UNCHECKED;
    }
    let weight = |sentence: &Sentence| libm::exp((sentence.relevance - best.relevance) / WEIGHT_SCALE);
    let backing =
        |claim: &String| sentences.iter().filter(|it| it.holds(claim)).map(weight).fold(0.0, f64::max);
    let farness = (distance(asked, claims, &best.citation.quote) - 1) as f64 / (FAR - 1) as f64;
    claims.iter().map(backing).sum::<f64>() / claims.len() as f64 * (1.0 - DISTANCE_COST * farness)
}

/// The fewest words from a claim to a word of the question, up to [`FAR`]. A sentence with several names or numbers
/// mostly has the one that answers next to what was asked.
fn distance(asked: &[String], claims: &[String], sentence: &str) -> usize {
    if asked.is_empty() {
        return 1;
    }
    let words = stems_in_order(sentence);
    let is_pair = |a: &String, b: &String| asked.contains(a) && claims.contains(b);
    let is_apart_by = |gap: &usize| {
        words.windows(gap + 1).any(|run| is_pair(&run[0], &run[*gap]) || is_pair(&run[*gap], &run[0]))
    };
    (1..FAR).find(is_apart_by).unwrap_or(FAR)
}

impl Sentence {
    fn holds(&self, stem: &String) -> bool {
        self.stems.binary_search(stem).is_ok()
    }
}

/// The strings and numbers of an answer in JSON, whose keys are the schema's and claim nothing. Any other answer whole.
fn values_of(answer: &str) -> String {
    fn gather(value: &Value) -> String {
        match value {
            Value::String(text) => text.clone(),
            Value::Number(number) => number.to_string(),
            Value::Array(items) => Vec::from_iter(items.iter().map(gather)).join("\n"),
            Value::Object(members) => Vec::from_iter(members.values().map(gather)).join("\n"),
            Value::Bool(_) | Value::Null => String::new(),
        }
    }
    match serde_json::from_str(answer) {
        Ok(Value::Number(_)) | Err(_) => answer.to_owned(),
        Ok(json) => gather(&json),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const QUESTION: &str = "When did the bridge open?";

    fn sentence((quote, relevance): (&str, f64)) -> Sentence {
        let citation = Citation { quote: quote.to_owned(), ..Citation::default() };
        Sentence { source: 0, citation, stems: stems(quote), relevance }
    }

    fn judged(answer: &str) -> (Vec<String>, f64) {
        let sources = [
            ("The bridge opened in 1932.", 8.0),
            ("Tolls ended in 1971.", -4.0),
            ("It is painted grey.", -9.0),
        ];
        let (citations, support) = cite(QUESTION, answer, &sources.map(sentence));
        (citations.into_iter().map(|citation| citation.quote).collect(), support)
    }

    #[test]
    fn a_passage_on_the_subject_is_less_relevant_if_no_sentence_answers() {
        let passage = Passage { score: 0.9, ..Passage::default() };
        // Odds of 9 and of 1/81 have a geometric mean of 1/3.
        let aside = sentence(("The bridge is grey.", -(81f64.ln())));
        assert!((relevance(&passage, &[aside]) - 0.25).abs() < 1e-12);
        assert_eq!(relevance(&passage, &[]), 0.9);
    }

    #[test]
    fn of_two_numbers_in_a_sentence_the_one_beside_the_questions_words_has_more_support() {
        let both =
            [sentence(("Work began in 1923, took nine hard years, and the bridge opened in 1932.", 8.0))];
        let [near, far] = ["1932", "1923"].map(|answer| cite(QUESTION, answer, &both).1);
        assert!(near == 1.0 && far < 0.9, "{near} and {far}");
    }

    #[test]
    fn support_falls_from_the_right_sentence_to_the_wrong_one_to_none() {
        let [right, misread, invented] =
            ["It opened in 1932.", "In 1971.", "In 1850."].map(|it| judged(it).1);
        assert!(
            right > crate::Answer::WEAK_BELOW && crate::Answer::WEAK_BELOW > misread && misread > invented
        );
        assert_eq!(invented, 0.0);
    }

    #[test]
    fn a_further_sentence_is_cited_only_for_a_further_claim() {
        assert_eq!(judged("In 1932.").0, ["The bridge opened in 1932."]);
        assert_eq!(judged("In 1932, painted grey.").0, ["The bridge opened in 1932.", "It is painted grey."]);
    }

    #[test]
    fn repeating_the_question_or_a_schemas_keys_claims_nothing() {
        assert!(judged("Yes, the bridge did open.").1 < crate::Answer::WEAK_BELOW);
        assert_eq!(judged(r#"{"year": 1932, "certain": true}"#), judged("1932"));
    }
}
