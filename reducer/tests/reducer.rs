//! The reducer, against judges that stand for bugs of known shape.

use std::collections::HashSet;
use std::time::Duration;

use generator::Settings;
use ir::cause::{Weight, weight};
use ir::{Case, Expr, ExprKind, Op, Stmt, interpret};
use shaderfarm_reducer::{
    Candidate, Essence, Failure, Judge, Limits, Reducer, amplified, has_folded_zero, traits,
    without,
};

const ROOMY: Limits = Limits {
    steps: 5000,
    time: Duration::from_secs(600),
};

/// A device that works out `wrong` in place of `right`.
struct Miscompiler {
    right: Op,
    wrong: Op,
    width: usize,
    judged: Vec<Case>,
}

impl Miscompiler {
    fn new(right: Op, wrong: Op) -> Self {
        Self {
            right,
            wrong,
            width: 1,
            judged: Vec::new(),
        }
    }

    fn fails(&self, candidate: &Candidate) -> bool {
        let mut case = candidate.case.clone();
        case.program.rewrite_expressions(|expr| {
            if expr.kind == ExprKind::Op(self.right) {
                expr.kind = ExprKind::Op(self.wrong);
            }
        });
        interpret::run(&case).is_ok_and(|results| results[0] != candidate.expected)
    }

    fn hits(&self, count: usize) -> Vec<Candidate> {
        let cases = (0..).map(|seed| generator::generate(&Settings::default(), seed).only(0));
        cases
            .filter_map(Candidate::new)
            .filter(|candidate| self.fails(candidate))
            .take(count)
            .collect()
    }

    fn reduce(&mut self, hit: Candidate, limits: Limits) -> Reducer {
        let mut reducer = Reducer::new(hit, Failure::default(), limits);
        reducer.rough(self);
        reducer.finish(self);
        reducer
    }
}

impl Judge for Miscompiler {
    fn width(&self) -> usize {
        self.width
    }

    fn can_run(&self, _: &Case) -> bool {
        true
    }

    fn judge(&mut self, candidates: &[Candidate]) -> Vec<Option<Failure>> {
        assert!(candidates.len() <= self.width);
        self.judged
            .extend(candidates.iter().map(|candidate| candidate.case.clone()));
        candidates
            .iter()
            .map(|candidate| self.fails(candidate).then(Failure::default))
            .collect()
    }

    fn keep_going(&mut self, _: &Candidate) -> bool {
        true
    }
}

#[test]
fn a_wrong_operation_reduces_to_a_statement_or_two_that_name_it() {
    for (right, wrong) in [
        (Op::UMax, Op::UMin),
        (Op::BitCount, Op::FindLsb),
        (Op::SLessEqual, Op::SLess),
    ] {
        let mut judge = Miscompiler::new(right, wrong);
        for hit in judge.hits(5) {
            let reducer = judge.reduce(hit, ROOMY);
            let program = &reducer.best().case.program;
            assert!(judge.fails(reducer.best()));
            assert!(
                program.statements().len() <= 2,
                "{}",
                ir::text::glsl(program)
            );
            assert!(
                traits(program).contains(&format!("{right:?}")),
                "{}",
                ir::text::glsl(program)
            );
            assert!(!judge.fails(&reducer.twin().unwrap().candidate));
            let mut idle = reducer.best().case.clone();
            idle.program.main.clear();
            assert_ne!(interpret::run(&idle).unwrap()[0], reducer.best().expected);
        }
    }
}

#[test]
fn the_judge_sees_only_well_defined_cases_and_none_twice() {
    for width in [1, 4] {
        let mut judge = Miscompiler {
            width,
            ..Miscompiler::new(Op::BitOr, Op::BitXor)
        };
        for hit in judge.hits(6) {
            judge.reduce(hit, ROOMY);
            let judged = std::mem::take(&mut judge.judged);
            assert!(
                judged
                    .iter()
                    .all(|case| case.program.validate().is_ok() && interpret::run(case).is_ok())
            );
            assert_eq!(judged.iter().collect::<HashSet<_>>().len(), judged.len());
        }
    }
}

#[test]
fn the_step_and_time_limits_hold() {
    let mut judge = Miscompiler {
        width: 4,
        ..Miscompiler::new(Op::UMax, Op::UMin)
    };
    let hit = judge.hits(1).remove(0);
    judge.reduce(hit.clone(), Limits { steps: 7, ..ROOMY });
    assert_eq!(std::mem::take(&mut judge.judged).len(), 7);
    let reducer = judge.reduce(
        hit.clone(),
        Limits {
            time: Duration::ZERO,
            ..ROOMY
        },
    );
    assert!(judge.judged.is_empty() && reducer.best().case == hit.case);
}

#[test]
fn rewriting_a_known_bug_away_cures_its_hits_and_not_anothers() {
    let (known, other) = (
        Miscompiler::new(Op::UMax, Op::UMin),
        Miscompiler::new(Op::BitCount, Op::FindLsb),
    );
    let rewritten = |judge: &Miscompiler| -> Vec<_> {
        judge
            .hits(30)
            .iter()
            .filter_map(|hit| without(&hit.case, &["UMax".into()]))
            .collect()
    };
    let (own, others) = (rewritten(&known), rewritten(&other));
    assert!(own.len() >= 27 && own.iter().all(|candidate| !known.fails(candidate)));
    assert!(
        others
            .iter()
            .filter(|candidate| other.fails(candidate))
            .count()
            * 10
            >= others.len() * 8
    );
}

#[test]
fn loops_can_be_rewritten_away_from_most_programs() {
    let cases = (0..100).map(|seed| generator::generate(&Settings::default(), seed).only(0));
    let looping: Vec<_> = cases
        .filter(|case| traits(&case.program).contains("loop"))
        .collect();
    let rewritten: Vec<_> = looping
        .iter()
        .filter_map(|case| without(case, &["loop".into()]))
        .collect();
    assert!(
        rewritten.len() * 10 >= looping.len() * 9,
        "{} of {}",
        rewritten.len(),
        looping.len()
    );
    assert!(
        rewritten
            .iter()
            .flat_map(|candidate| candidate.case.program.statements())
            .all(|stmt| !matches!(stmt, Stmt::Loop(_)))
    );
}

/// A device on which `SSign` leaves something behind that spoils whatever operation comes next.
struct Spoiler;

impl Judge for Spoiler {
    fn width(&self) -> usize {
        2
    }

    fn can_run(&self, _: &Case) -> bool {
        true
    }

    fn judge(&mut self, candidates: &[Candidate]) -> Vec<Option<Failure>> {
        fn is_sign(expr: &Expr) -> bool {
            expr.as_op() == Some(Op::SSign)
                || (expr.kind == ExprKind::Convert && is_sign(&expr.args[0]))
        }
        let spoils = |expr: &&Expr| {
            expr.as_op().is_some_and(|op| op != Op::IAdd) && expr.args.iter().any(is_sign)
        };
        let fails = |candidate: &Candidate| candidate.case.program.expressions().iter().any(spoils);
        let verdicts = candidates.iter().map(fails);
        verdicts.map(|fails| fails.then(Failure::default)).collect()
    }

    fn keep_going(&mut self, _: &Candidate) -> bool {
        true
    }
}

#[test]
fn an_operation_for_which_any_other_will_do_is_not_essential() {
    let cases = (0..).map(|seed| generator::generate(&Settings::default(), seed).only(0));
    let hits = cases
        .filter_map(Candidate::new)
        .filter(|hit| Spoiler.judge(std::slice::from_ref(hit))[0].is_some());
    let mut shown_by = HashSet::new();
    for hit in hits.take(8) {
        let mut reducer = Reducer::new(hit, Failure::default(), ROOMY);
        reducer.rough(&mut Spoiler);
        reducer.finish(&mut Spoiler);
        let program = &reducer.best().case.program;
        let mut needed = Essence::of(reducer.best(), Failure::default(), &mut Spoiler).traits;
        needed.retain(|name| weight(name) == Weight::Telling);
        assert_eq!(needed, ["SSign"], "{}", ir::text::glsl(program));
        shown_by.insert(traits(program));
    }
    assert!(shown_by.len() > 3, "{shown_by:?}");
}

#[test]
fn a_high_product_that_fails_only_in_a_setting_is_one_trait_for_both_signs() {
    let mut judge = Miscompiler::new(Op::SMulHigh, Op::IMul);
    let mut program = ir::Program::default();
    let memory = ir::Memory::new(ir::Space::Storage, ir::Type::I32, 1);
    let out = ir::Place::element(program.add_memory(memory), 0.into());
    let three = || Expr::literal(ir::Type::I32, 3);
    let store = Stmt::assign(out, three().with(Op::SMulHigh, three()));
    let mut essence = |main| {
        program.main = vec![main];
        let (program, inputs) = (program.clone(), vec![ir::Input::default()]);
        let case = Candidate::new(Case { program, inputs }).unwrap();
        Essence::of(&case, Failure::default(), &mut judge).traits
    };
    assert_eq!(essence(store.clone()), ["SMulHigh"]);
    let first = Expr::from(ir::Builtin::LocalIndex).with(Op::IEqual, 0);
    assert_eq!(
        essence(Stmt::when(first, vec![store])),
        ["UMulHigh", "branch"]
    );
}

#[test]
fn a_part_of_a_variable_that_nothing_has_written_is_a_zero_that_compilers_see() {
    let has_zero = |before: Expr| {
        let mut program = ir::Program::default();
        let var = program.add_var(ir::Shape::Value(ir::Scalar::U32.vector(2)));
        let part = |index| ir::Place {
            path: vec![index],
            ..var.into()
        };
        program.main = vec![
            Stmt::assign(part(before), 7.into()),
            Stmt::assign(part(0.into()), part(0.into()).load(ir::Type::U32)),
        ];
        has_folded_zero(&program)
    };
    assert!(has_zero(1.into()));
    assert!(!has_zero(0.into()) && !has_zero(ir::Builtin::LocalIndex.into()));
}

#[test]
fn code_that_does_not_feed_the_wrong_word_is_not_essential() {
    let mut judge = Miscompiler::new(Op::UMax, Op::UMin);
    for hit in judge.hits(4) {
        let Case {
            mut program,
            inputs,
        } = judge.reduce(hit, ROOMY).best().case.clone();
        let wrong = program.result_memories().next().unwrap();
        let mut with_ballast = |program: &ir::Program, word| {
            let case = Case {
                program: program.clone(),
                inputs: inputs.clone(),
            };
            Essence::of(
                &Candidate::new(case).unwrap(),
                Failure { word, observed: 0 },
                &mut judge,
            )
            .traits
        };
        let bare = with_ballast(&program, Some((wrong, 0)));
        program
            .main
            .push(Stmt::Barrier(ir::Barrier::covering(ir::Classes::WORKGROUP)));
        assert_eq!(with_ballast(&program, Some((wrong, 0))), bare);
        // Nothing says what a crash needs.
        assert!(with_ballast(&program, None).contains(&"barrier".into()));
    }
}

#[test]
fn amplifying_keeps_a_case_well_defined_and_makes_its_atomics_run_more_often() {
    #[derive(Default)]
    struct Atomics(u64);
    impl interpret::Observer for Atomics {
        fn statement(&mut self, stmt: &Stmt) {
            self.0 += u64::from(matches!(stmt, Stmt::Pattern(ir::Pattern::Ledger(_))));
        }
    }
    let count = |candidate: &Candidate| {
        let mut atomics = Atomics::default();
        interpret::observe(&candidate.case, &mut atomics).unwrap();
        atomics.0
    };
    let cases = (0..).map(|seed| generator::generate(&Settings::default(), seed).only(0));
    let racy = cases
        .filter_map(Candidate::new)
        .filter(|case| count(case) > 0);
    let louder = racy
        .take(20)
        .filter(|case| amplified(case).is_some_and(|louder| count(&louder) >= 16 * count(case)));
    assert!(louder.count() >= 15);
}
