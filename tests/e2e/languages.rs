//! Search in many languages, and the quality of its ranking, on public corpora.

use std::collections::{BTreeSet, HashMap};

use bsse_tests::{Session, data, database, literal};

/// Written without spaces, so that any run of characters must be found.
const UNSPACED: [&str; 3] = ["zh", "ja", "th"];

#[test]
fn words_of_an_article_find_it_in_any_normal_form_and_case() {
    let Some(articles) = data::records("udhr.csv.gz") else { return };
    let languages: BTreeSet<_> = articles.iter().map(|article| &article["lang"][..]).collect();
    assert_eq!(languages.len(), 15);

    let mut sql = database().logged_in("acme");
    for language in languages {
        // Turkish capitals lose the difference between its two i's, unless the index knows of it.
        let analysis = if language == "tr" { "turkish" } else { "simple" };
        sql.run(&format!(
            "CREATE TABLE article (id int PRIMARY KEY, body bsse_text);
             SELECT bsse_create_search_index('article', '{{body}}', language => '{analysis}')"
        ));
        let articles: Vec<_> = articles.iter().filter(|a| a["lang"] == language).collect();
        let rows: Vec<_> =
            articles.iter().map(|a| format!("({}, {})", a["id"], literal(&a["body"]))).collect();
        sql.run(&format!("INSERT INTO article VALUES {}", rows.join(", ")));

        for article in articles {
            for term in terms(&article["body"], UNSPACED.contains(&language)) {
                let forms = spellings(&mut sql, &term, language);
                let found = sql.search(&format!("\"{term}\""));
                assert!(found.contains(&article["id"].parse().unwrap()), "{language}: {term}");
                for form in forms {
                    assert_eq!(sql.search(&format!("\"{form}\"")), found, "{language}: {form}");
                }
            }
        }
        sql.run("DROP TABLE article");
    }
}

#[test]
fn both_spellings_of_an_accent_are_found_and_kept() {
    let mut sql = database().logged_in("acme");
    let spellings = ["m\u{fc}sli", "mu\u{308}sli"];
    sql.run(&format!(
        "CREATE TABLE keeper (id int PRIMARY KEY, memo bsse_text);
         SELECT bsse_create_search_index('keeper', '{{memo}}');
         INSERT INTO keeper VALUES (6, '{}'), (7, '{}'), (8, 'musli')",
        spellings[0], spellings[1]
    ));
    for spelling in spellings {
        assert_eq!(sql.search(spelling), [6, 7]);
    }
    assert_eq!(sql.rows("SELECT memo FROM keeper WHERE id < 8 ORDER BY id"), spellings);
}

#[test]
fn queries_from_a_search_engine_log_all_parse() {
    let Some(queries) = data::bytes("queries.txt") else { return };
    let mut sql = database().logged_in("acme");
    sql.run(
        "CREATE TABLE page (id int PRIMARY KEY, body bsse_text);
         SELECT bsse_create_search_index('page', '{body}')",
    );
    let queries = String::from_utf8(queries).unwrap();
    assert_eq!(queries.lines().filter(|query| sql.search(query).is_empty()).count(), 962);
}

#[test]
fn english_ranking_reaches_its_ndcg_on_cranfield() {
    let Some(documents) = data::bytes("cranfield/docs.csv.gz") else { return };
    let queries = data::records("cranfield/queries.csv").unwrap();
    let mut grades: HashMap<String, HashMap<String, f64>> = HashMap::new();
    for judged in data::records("cranfield/qrels.csv").unwrap() {
        let grade = judged["relevance"].parse().unwrap();
        grades
            .entry(judged["query_id"].clone())
            .or_default()
            .insert(judged["doc_id"].clone(), grade);
    }
    let mut sql = database().logged_in("acme");
    sql.run("CREATE TABLE paper (id int PRIMARY KEY, title bsse_text, body bsse_text)");
    sql.copy("COPY paper FROM STDIN (FORMAT csv, HEADER)", &documents);
    sql.run("SELECT bsse_create_search_index('paper', '{title,body}', language => 'english')");

    let ndcg = |query: &HashMap<String, String>| {
        let words = query["text"].split(|c: char| !c.is_alphanumeric()).filter(|w| !w.is_empty());
        let any = literal(&words.collect::<Vec<_>>().join(" OR "));
        let hits = sql.rows(&format!("SELECT id FROM bsse_search({any}, top => 10) ORDER BY rank"));
        let grades = &grades[&query["id"]];
        let mut best: Vec<_> = grades.values().copied().collect();
        best.sort_by(|a, b| b.total_cmp(a));
        gain(hits.iter().map(|id| grades.get(id).copied().unwrap_or(0.0))) / gain(best.into_iter())
    };
    let mean = queries.iter().map(ndcg).sum::<f64>() / queries.len() as f64;
    println!("nDCG@10 over {} queries: {mean:.4}", queries.len());
    assert!(mean >= 0.36, "nDCG@10 is {mean:.4}");
}

/// Discounted cumulative gain of the first ten.
fn gain(grades: impl Iterator<Item = f64>) -> f64 {
    grades.take(10).zip(2..).map(|(grade, place)| grade / f64::from(place).log2()).sum()
}

/// Three words, or runs of three characters, from all over `text`.
fn terms(text: &str, unspaced: bool) -> Vec<String> {
    let is_gap =
        |c: char| c.is_whitespace() || c.is_ascii_punctuation() || "，。、；：".contains(c);
    let words = text.split(is_gap).filter(|word| word.chars().any(char::is_alphabetic));
    let all: Vec<String> = if unspaced {
        let runs = |word: &str| {
            let characters: Vec<_> = word.chars().collect();
            characters.windows(3).map(String::from_iter).collect::<Vec<_>>()
        };
        words.flat_map(runs).collect()
    } else {
        words.map(str::to_owned).collect()
    };
    (0..3).map(|n| all[(2 * n + 1) * all.len() / 6].clone()).collect()
}

/// The term in upper and lower case, each in NFC and NFD, as PostgreSQL and ICU make them.
fn spellings(sql: &mut Session, term: &str, language: &str) -> BTreeSet<String> {
    // ICU's Greek capitals drop their accents, which is more than a change of case.
    let locale = if language == "tr" { "tr" } else { "und" };
    let term = format!("{} COLLATE \"{locale}-x-icu\"", literal(term));
    let forms = sql.rows(&format!(
        "SELECT unnest(ARRAY[normalize(t, NFC), normalize(t, NFD)])
         FROM unnest(ARRAY[upper({term}), lower({term})]) t"
    ));
    forms.into_iter().collect()
}
