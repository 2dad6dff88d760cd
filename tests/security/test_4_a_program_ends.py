import pytest

from tests.support import Gullible
from unibpf import Denied, Fault

pytestmark = [pytest.mark.security, pytest.mark.unibpf(budget=100_000)]

UNTIL_THE_CLOCK_MOVES = "MAIN { while (!bpf_ktime_get_ns()); return 1; }"


@pytest.mark.parametrize("text", ["loop:; goto loop", "r0 = 0; loop:; if r0 == 0 goto loop; exit"])
def test_a_loop_with_no_way_out_is_denied(guest, asm, text):
    with pytest.raises(Denied, match="no way out"):
        guest.load(asm(text))


def test_the_budget_ends_a_loop_that_the_verifier_lets_through(guest, engine, c):
    ext = guest.load(c(UNTIL_THE_CLOCK_MOVES), engine=engine)
    with pytest.raises(Fault, match="budget of 100000"):
        ext.run()
    guest.clock = 1
    assert ext.run().value == 1


def test_require_termination_denies_it(guest, c):
    with pytest.raises(Denied, match="not proved to end"):
        guest.load(c(UNTIL_THE_CLOCK_MOVES), require_termination=True)


def test_the_budget_covers_calls(guest, engine, asm):
    levels = "".join(f"f{n}:; {f'call f{n + 1}; ' * 12} exit;" for n in range(7))
    ext = guest.load(asm(f"{levels} f7:; r0 = 0; exit"), engine=engine, verifier=Gullible())
    with pytest.raises(Fault, match="budget"):
        ext.run()


def test_recursion_ends(guest, engine, asm):
    ext = guest.load(asm("call f; exit; f:; call f; exit"), engine=engine, verifier=Gullible())
    with pytest.raises(Fault, match="more than 8 frames"):
        ext.run()


def test_the_budget_covers_the_work_of_helpers(guest, engine, c):
    text = """
        __u32 big[16000];
        MAIN {
            __u64 sum = 0;
            for (int i = 0; i < 10; i++)
                sum += bpf_csum_diff(0, 0, big, sizeof(big), i);
            return sum;
        }
    """
    with pytest.raises(Fault, match="budget"):
        guest.load(c(text), engine=engine).run()


def test_one_budget_covers_a_chain_of_tail_calls(guest, engine, c):
    text = """
        MAP(next, PROG_ARRAY, 1, __u32, __u32);
        MAIN {
            for (int i = 0; i < 2000; i++)
                bpf_get_prandom_u32();
            bpf_tail_call(ctx, &next, 0);
            return 5;
        }
    """
    ext = guest.load(c(text), engine=engine)
    assert ext.run().value == 5
    ext.maps["next"][0] = "entry"
    with pytest.raises(Fault, match="budget"):
        ext.run()


def test_each_run_gets_a_whole_budget(guest, engine, asm):
    text = "r0 = 0; loop:; r0 += 1; if r0 < 40000 goto loop; exit"
    assert guest.load(asm(text), engine=engine).run(repeat=5).value == 40000
