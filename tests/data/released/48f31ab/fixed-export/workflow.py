def workflow():
    answer = custom("Think step by step.")
    return answer
