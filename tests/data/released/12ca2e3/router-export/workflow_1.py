def workflow():
    answer = custom("Give only the answer.")
    return answer
