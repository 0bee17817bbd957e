//! A server that has the token, and asks the worker for more than the client meant it to know.

use bsse_client::{Command, HeadlineOptions, IndexShape, Intent, Kind, Reveal};
use bsse_crypto::Key;
use bsse_wire::{
    Aggregate, Bytes, Change, Changes, ColumnChange, ColumnId, FilterColumn, Fold, HeadlineRequest,
    IndexDefinition, IndexState, MAX_BATCH, Operation, Pair, Question, Reply, Row, Scoring,
    SearchRequest, Selection, Term, Test, WriteGoal, WriteRequest,
    value::{Header, Scope, Value},
};

use super::{
    intent, label,
    mock::{Scene, code, column_id},
};

const BATCH: WriteGoal = WriteGoal::Batch { merge_after: 0 };

fn pair(left: &Bytes, right: &Bytes) -> Pair {
    Pair { left: left.clone(), right: right.clone() }
}

fn fold(aggregate: Aggregate, terms: Vec<Term>) -> Operation {
    Operation::Fold(Fold { aggregate, terms, finish: true })
}

fn definition() -> IndexDefinition {
    IndexDefinition {
        id: [1; 16],
        analyzer_version: 1,
        language: "simple".into(),
        unaccent: false,
        positions: true,
        words: vec!["body".into()],
        filters: vec![FilterColumn { name: "sender".into(), kind: Kind::Text, encrypted: true }],
    }
}

fn create_index() -> Command {
    Command::CreateSearchIndex(IndexShape::new(&["body"], &[("sender", Some(Kind::Text))]))
}

fn selection(index: IndexDefinition, query: &Bytes) -> Selection {
    let state = IndexState { manifest: None, pending: vec![], tickets: None };
    let table = "public.staff".into();
    Selection { index, state, query: query.clone(), restricted: false, table, checkpoint: None }
}

fn write(goal: WriteGoal, body: &Bytes) -> Operation {
    let row = Row { key: vec![1].into(), cells: vec![Some(body.clone()), None] };
    let changes = Changes { changes: vec![Change::Add(row)], more: false };
    Operation::Write(WriteRequest { index: definition(), goal, origin: None, changes })
}

fn headline(value: &Bytes, query: &Bytes, options: HeadlineOptions) -> Operation {
    let HeadlineOptions { start, stop, max_words, escape_html, .. } = options;
    let (index, value, query) = (definition(), value.clone(), query.clone());
    Operation::Headline(HeadlineRequest {
        index,
        value,
        query,
        start,
        stop,
        max_words,
        escape_html,
    })
}

fn tag(value: &[u8]) -> Option<&[u8]> {
    match Value::parse(value).unwrap().header.scope {
        Scope::Column { tag, .. } => Some(tag),
        _ => None,
    }
}

impl Scene {
    fn query(&self, text: &str) -> Bytes {
        self.client.seal_query(text).unwrap().bytes().to_vec().into()
    }

    fn value(&self, operation: Operation) -> Bytes {
        match self.operate(operation).unwrap() {
            Reply::Value(value) | Reply::Folded { result: Some(value), .. } => value,
            _ => panic!("no value"),
        }
    }

    fn allow(&mut self, column: &str, id: ColumnId, reveal: Reveal) {
        self.authorize(Command::Allow { column: label(column), reveal });
        self.change(id, ColumnChange::Allow(reveal)).unwrap();
    }

    fn stored(&self, column: &str, id: ColumnId, text: &str) -> Bytes {
        self.reseal(id, &self.text(intent(column), text))
    }

    /// Whether the worker answers. If not, it must refuse for want of leave.
    #[track_caller]
    fn answers(&self, operation: Operation) -> bool {
        let outcome = self.operate(operation);
        let answered = outcome.is_ok();
        assert!(answered || code(outcome) == "42501");
        answered
    }
}

#[test]
fn the_token_alone_yields_no_plaintext_and_no_key() {
    let scene = Scene::new();
    let (a, b) = (scene.text(intent("t.a"), "amber"), scene.text(intent("t.a"), "basalt"));
    let (id, terms) = (column_id(1, 16), || vec![Term::Value(a.clone()), Term::Value(b.clone())]);
    let search = SearchRequest {
        selection: selection(definition(), &a),
        top: None,
        skip: 0,
        scoring: Scoring::Bm25,
        bytewise_keys: true,
        merge_after: 0,
    };
    let refused = [
        Operation::Open(a.clone()),
        Operation::Compare(Test::Equal, pair(&a, &b)),
        Operation::Order(pair(&a, &b)),
        Operation::Hash(a.clone()),
        fold(Aggregate::Min, terms()),
        fold(Aggregate::Max, terms()),
        Operation::ChangeColumn { column: id, change: ColumnChange::Index },
        Operation::ChangeColumn { column: id, change: ColumnChange::Allow(Reveal::Order) },
        write(BATCH, &a),
        write(WriteGoal::Manifest, &a),
        Operation::Search(search),
        Operation::Count(selection(definition(), &a)),
        headline(&a, &b, HeadlineOptions::default()),
        Operation::Merge { index: definition(), state: selection(definition(), &a).state },
    ];
    for (at, operation) in refused.into_iter().enumerate() {
        assert!(!scene.answers(operation), "operation {at}");
    }

    let Ok(Reply::Session(info)) = scene.operate(Operation::Describe) else { panic!("no session") };
    assert!(info.key.is_none() && info.hash_key.is_none());
    assert_eq!(scene.reseal(id, &a), a);
    let probe = Operation::Tag { column: id, probe: a.clone() };
    assert!(matches!(scene.operate(probe), Ok(Reply::Tag(None))));
    let [once, twice] = [(); 2].map(|()| scene.value(Operation::Print(a.clone())));
    assert!(once != twice && once.len() == a.len());
    assert_eq!(*scene.client.open(&once).unwrap().bytes, b"amber");
}

#[test]
fn the_server_can_neither_make_a_probe_nor_turn_a_value_into_one() {
    let scene = Scene::new();
    let stored = scene.text(Intent::Store(None), "amber");
    let header = Value::parse(&stored).unwrap().header;
    let Scope::Sealed { salt, .. } = header.scope else { panic!("it is sealed") };
    let probe = Header { scope: Scope::Sealed { salt, intent: Intent::Order }, ..header };
    let made = probe.seal(&Key::random(), b"amber").unwrap();
    let head_len = made.len() - Header::parse(&made).unwrap().1.len();
    let turned = [&made[..head_len], &stored[head_len..]].concat();
    for probe in [made, turned] {
        assert_eq!(code(scene.operate(Operation::Order(pair(&stored, &probe.into())))), "XX001");
    }
}

#[test]
fn exactly_the_comparisons_that_have_leave_are_answered() {
    let mut scene = Scene::new();
    let old_probe = scene.text(Intent::Order, "amber");
    scene.log_in_again().unwrap();
    let (grouped, sorted) = (column_id(1, 0), column_id(2, 0));
    scene.allow("t.grouped", grouped, Reveal::Equality);
    scene.allow("t.sorted", sorted, Reveal::Order);
    let ordered = scene.stored("t.sorted", sorted, "amber");
    let values = [
        ("private", scene.text(intent("t.private"), "amber")),
        ("grouped", scene.stored("t.grouped", grouped, "amber")),
        ("sorted", ordered.clone()),
        ("eq", scene.text(Intent::Equality, "amber")),
        ("ord", scene.text(Intent::Order, "amber")),
        ("like", scene.text(Intent::Like, "amber")),
        ("ilike", scene.text(Intent::ILike, "amber")),
        ("computed", scene.value(fold(Aggregate::Min, vec![Term::Value(ordered)]))),
        ("old", old_probe.clone()),
        ("reprinted", scene.value(Operation::Print(old_probe))),
    ];
    let answered = |operation: &dyn Fn(Pair) -> Operation| {
        let pairs = values.iter().flat_map(|left| values.iter().map(move |right| (left, right)));
        let answered =
            pairs.filter(|(left, right)| scene.answers(operation(pair(&left.1, &right.1))));
        answered
            .map(|(left, right)| format!("{}:{}", left.0, right.0))
            .collect::<Vec<_>>()
            .join(" ")
    };
    assert_eq!(
        answered(&|pair| Operation::Compare(Test::Equal, pair)),
        "private:eq private:ord grouped:grouped grouped:sorted grouped:eq grouped:ord \
         sorted:grouped sorted:sorted sorted:eq sorted:ord \
         eq:private eq:grouped eq:sorted eq:eq eq:ord ord:private ord:grouped ord:sorted ord:eq ord:ord"
    );
    let by_order =
        "private:ord grouped:ord sorted:sorted sorted:ord ord:private ord:grouped ord:sorted";
    assert_eq!(answered(&|pair| Operation::Compare(Test::Less, pair)), by_order);
    assert_eq!(answered(&Operation::Order), by_order);
    for (test, probe) in [(Test::Like, "like"), (Test::ILike, "ilike")] {
        let expected = format!("private:{probe} grouped:{probe} sorted:{probe}");
        assert_eq!(answered(&|pair| Operation::Compare(test, pair)), expected);
    }

    let taken_by = |operation: &dyn Fn(Bytes) -> Operation| {
        let taken = values.iter().filter(|value| scene.answers(operation(value.1.clone())));
        taken.map(|value| value.0).collect::<Vec<_>>()
    };
    assert_eq!(taken_by(&Operation::Hash), ["grouped", "sorted", "eq"]);
    assert_eq!(taken_by(&|value| fold(Aggregate::Max, vec![Term::Value(value)])), ["sorted"]);

    let mut all = values.map(|value| value.1).to_vec();
    let mut damaged = all[2].clone();
    *damaged.last_mut().unwrap() ^= 1;
    all.extend([damaged, vec![1, 2, 3].into(), scene.text(intent("t.private"), "basalt")]);
    batches_answer_as_single_requests_do(&scene, &all);
}

#[test]
fn a_batch_is_limited() {
    let scene = Scene::new();
    for batch in [Operation::PrintEach, |values| Operation::AskEach(Question::Hash, values)] {
        assert!(scene.operate(batch(vec![Bytes::new(); MAX_BATCH])).is_ok());
        assert_eq!(code(scene.operate(batch(vec![Bytes::new(); MAX_BATCH + 1]))), "08P01");
    }
}

fn batches_answer_as_single_requests_do(scene: &Scene, values: &[Bytes]) {
    let agree = |question, alone: &dyn Fn(&Bytes) -> Operation| {
        let expected = values.iter().map(|value| match scene.operate(alone(value)) {
            Ok(Reply::Holds(holds)) => Some(holds.into()),
            Ok(Reply::Hash(hash)) => Some(hash),
            _ => None,
        });
        let reply = scene.operate(Operation::AskEach(question, values.to_vec()));
        let Ok(Reply::Answers(answers)) = reply else { panic!("no answers") };
        assert_eq!(answers, expected.collect::<Vec<_>>());
    };
    agree(Question::Hash, &|value| Operation::Hash(value.clone()));
    for test in [Test::Equal, Test::Less, Test::Like, Test::ILike] {
        for probe in values {
            let question =
                |probe_is_left| Question::Compare { test, probe: probe.clone(), probe_is_left };
            agree(question(false), &|value| Operation::Compare(test, pair(value, probe)));
            agree(question(true), &|value| Operation::Compare(test, pair(probe, value)));
        }
    }

    let reply = scene.operate(Operation::PrintEach(values.to_vec()));
    let Ok(Reply::Printed(printed)) = reply else { panic!("not printed") };
    let seen = |value: &Bytes| {
        let (header, plain) =
            (Value::parse(value).unwrap().header, scene.client.open(value).unwrap());
        (format!("{header:?}"), value.len(), plain.bytes.to_vec())
    };
    let alone = values.iter().map(|value| match scene.operate(Operation::Print(value.clone())) {
        Ok(Reply::Value(value)) => Some(seen(&value)),
        _ => None,
    });
    assert!(printed.iter().map(|value| value.as_ref().map(seen)).eq(alone));
}

#[test]
fn a_value_gets_the_tag_and_policy_of_its_own_column_alone() {
    let mut scene = Scene::new();
    let (city, ssn) = (column_id(1, 16), column_id(2, 16));
    for (column, id) in [("t.city", city), ("t.ssn", ssn)] {
        scene.authorize(Command::CreateBlindIndex {
            column: label(column),
            bits: 16,
            unique: false,
        });
        assert_eq!(code(scene.change(column_id(id.0[0], 64), ColumnChange::Index)), "42501");
        scene.change(id, ColumnChange::Index).unwrap();
    }
    let untouched = scene.server.record.clone();
    scene.allow("t.city", city, Reveal::Order);
    let own = scene.stored("t.city", city, "x");
    let secret = scene.stored("t.ssn", ssn, "x");
    assert_eq!([&own, &secret].map(|value| tag(value).unwrap().len()), [2, 2]);
    let can_order =
        |scene: &Scene, value: &Bytes| scene.answers(Operation::Order(pair(value, value)));
    assert!(can_order(&scene, &own));

    let intents = [intent("t.ssn"), Intent::Store(None), Intent::Equality, Intent::Computed];
    for value in intents.map(|intent| scene.text(intent, "x")).iter().chain([&secret]) {
        let moved = scene.reseal(city, value);
        assert_eq!(tag(&moved), None);
        assert!(!can_order(&scene, &moved));
    }
    let wider = column_id(1, 255);
    assert_eq!(tag(&scene.reseal(wider, &own)), None);
    let tag_for = |column, probe| match scene.operate(Operation::Tag { column, probe }) {
        Ok(Reply::Tag(tag)) => tag.map(Bytes::into_vec),
        _ => panic!("no tag"),
    };
    assert_eq!(tag_for(city, scene.text(Intent::Equality, "x")).as_deref(), tag(&own));
    assert_eq!(tag_for(wider, scene.text(Intent::Equality, "x")), None);
    assert_eq!(tag_for(city, secret.clone()), None);
    assert_eq!(tag_for(ssn, own), None);

    // The server spends a command for one column on another's id, or on wider tags.
    scene.server.record = untouched;
    for id in [ssn, wider] {
        scene.authorize(Command::Allow { column: label("t.city"), reveal: Reveal::Order });
        assert_eq!(code(scene.change(id, ColumnChange::Allow(Reveal::Order))), "42501");
    }
    scene.authorize(Command::DropBlindIndex { column: label("t.ssn") });
    scene.change(column_id(2, 0), ColumnChange::Unindex).unwrap();
    scene.allow("t.city", column_id(2, 0), Reveal::Order);
    assert!(!can_order(&scene, &secret));
}

#[test]
fn indexes_and_headlines_are_as_the_client_defined_them() {
    let mut scene = Scene::new();
    let old_query = scene.query("amber");
    scene.log_in_again().unwrap();
    scene.authorize(create_index());
    let (body, query) = (scene.text(intent("t.body"), "amber"), scene.query("sender:kim"));
    assert!(scene.answers(write(BATCH, &body)));
    assert!(scene.answers(Operation::Count(selection(definition(), &query))));
    assert!(!scene.answers(Operation::Count(selection(definition(), &old_query))));

    let changes: [fn(&mut IndexDefinition); 5] = [
        |index| index.filters[0].encrypted = false,
        |index| index.filters[0].kind = Kind::Int4,
        |index| index.words[0] = "guess".into(),
        |index| index.language = "english".into(),
        |index| index.positions = false,
    ];
    for change in changes {
        let mut index = definition();
        change(&mut index);
        assert!(!scene.answers(Operation::Count(selection(index, &query))));
    }

    let snippet = scene.value(headline(&body, &query, HeadlineOptions::default()));
    assert!(!scene.answers(write(BATCH, &snippet)));
    assert!(!scene.answers(write(BATCH, &scene.text(Intent::Equality, "amber"))));
    let mut marks = HeadlineOptions::default();
    marks.start = "<script>".into();
    assert!(!scene.answers(headline(&body, &query, marks.clone())));
    scene.authorize(Command::Headline(marks.clone()));
    assert!(scene.answers(headline(&body, &query, marks)));
}

#[test]
fn marks_cannot_multiply_a_headline_past_the_limit_of_a_value() {
    let mut scene = Scene::new();
    scene.authorize(create_index());
    let (text, query) = (scene.text(Intent::Store(None), &"a ".repeat(1 << 16)), scene.query("a"));
    let mut marks = HeadlineOptions::default();
    (marks.start, marks.max_words) = ("[".repeat(4096), u32::MAX);
    scene.authorize(Command::Headline(marks.clone()));
    let refusal = scene.operate(headline(&text, &query, marks)).err().unwrap();
    assert_eq!(refusal.message, "a headline's marks could exceed the limit of 128 MB");
}

#[test]
fn sizes_of_results_do_not_depend_on_plaintext() {
    let mut scene = Scene::new();
    scene.authorize(create_index());
    let texts = ["amber ".repeat(680), "a ".repeat(2040), "x".repeat(4080), "a\"\"\"".repeat(1020)];
    let sizes = texts.map(|text| {
        let value = scene.text(Intent::Store(None), &text);
        scene.value(headline(&value, &scene.query("amber"), HeadlineOptions::default())).len()
    });
    assert_eq!(sizes, [sizes[0]; 4]);

    let sizes = ["0", "123456789012345678901234567890.5"].map(|number| {
        let plain = Kind::Numeric.parse(number, &Default::default()).unwrap();
        let value = scene.client.seal(Kind::Numeric, Intent::Store(None), &plain).unwrap();
        let mut terms = vec![Term::Value(value.bytes().to_vec().into())];
        let doubled = (0..60).map(|_| {
            let reply = scene.operate(fold(Aggregate::Sum, std::mem::take(&mut terms)));
            let Ok(Reply::Folded { partial, result }) = reply else { panic!("no sum") };
            terms = vec![Term::Partial(partial.clone()), Term::Partial(partial.clone())];
            (partial.len(), result.unwrap().len())
        });
        doubled.collect::<Vec<_>>()
    });
    assert_eq!(sizes[0], sizes[1]);
}

#[test]
fn whether_a_sum_fails_does_not_depend_on_plaintext() {
    let scene = Scene::new();
    let doublings = |number: i32| {
        let value = scene.client.seal(Kind::Int4, Intent::Store(None), &number.to_be_bytes());
        let mut terms = vec![Term::Value(value.unwrap().bytes().to_vec().into())];
        for doubled in 0.. {
            match scene.operate(fold(Aggregate::Sum, terms)) {
                Ok(Reply::Folded { partial, result }) => {
                    let sum = scene.client.open(&result.unwrap()).unwrap();
                    assert_eq!(*sum.bytes, (i64::from(number) << doubled).to_be_bytes());
                    terms = vec![Term::Partial(partial.clone()), Term::Partial(partial)];
                }
                outcome => return (doubled, code(outcome)),
            }
        }
        unreachable!("a count has 64 bits")
    };
    for number in [0, 1, -7, 90_000, i32::MAX, i32::MIN] {
        assert_eq!(doublings(number), (33, "54000".to_owned()), "{number}");
    }
}
