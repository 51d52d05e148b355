import pytest

from greenroom import Definition, ModelSettings, Runtime
from greenroom.local import local_model

SMALLEST = "HuggingFaceTB/SmolLM2-135M-Instruct"


@pytest.mark.slow
@pytest.mark.timeout(900)
async def test_a_downloaded_model_streams_sense_through_the_gateway():
    settings = ModelSettings(temperature=0, max_output_tokens=60)
    teacher = Definition(name="teacher", prompt="Answer in one sentence.", settings=settings)
    with local_model(SMALLEST, context=512, threads=1) as model:
        async with Runtime(endpoints={"default": model.endpoint}) as rt:
            run = await rt.start(teacher, "What is the capital of France?")
            deltas = [each.data.text async for each in run.signals() if each.type == "model.delta"]
            result = await run.result()
            too_long = await rt.run(teacher, "word " * 1000)

    assert "Paris" in result.unwrap()
    assert "".join(deltas) == result.output
    assert result.usage.by_model[model.name].output_tokens > 0
    assert too_long.error.kind == "context_overflow"
